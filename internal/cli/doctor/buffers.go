package doctor

import (
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/internal/setting/bytesize"
)

const (
	// A rail should hold at least the largest chunk of a message.
	leastBuffer = 1 << 20

	// What to assume of a cluster's network, until a second host gives a measurement.
	typicalRoundTrip = 100 * time.Microsecond
)

// bufferFor is twice what a rail carries in a round trip, since the kernel keeps
// up to half of a buffer for its own use.
func bufferFor(speed int, roundTrip time.Duration) int {
	const bytesPerMegabit = 1e6 / 8
	need := max(leastBuffer, uint(2*float64(speed)*bytesPerMegabit*roundTrip.Seconds()))
	return 1 << bits.Len(need-1)
}

// buffers judges the limits of TCP's own tuning. Weft sets no buffer sizes, so
// net.core.rmem_max and wmem_max play no part.
func buffers(rails []Rail) []Finding {
	if !slices.ContainsFunc(rails, Rail.isTCP) {
		return nil
	}
	fastest := slices.MaxFunc(rails, func(a, b Rail) int { return a.Speed - b.Speed })
	findings := smallBuffers(bufferFor(fastest.Speed, typicalRoundTrip), "to keep the fastest rail busy")
	for _, name := range []string{"tcp_moderate_rcvbuf", "tcp_window_scaling"} {
		if on, ok := sysctl("net/ipv4", name); ok && on == 0 {
			findings = append(findings, checkBuffers.found(Warning, "net.ipv4.%s is off, so TCP's window stays small", name).
				mend("sysctl -w net.ipv4.%s=1", name))
		}
	}
	return checkBuffers.orOK(findings, "TCP's buffers can grow enough for a local network")
}

func smallBuffers(need int, purpose string) (findings []Finding) {
	for _, name := range []string{"tcp_rmem", "tcp_wmem"} {
		if most, ok := sysctl("net/ipv4", name); ok && most < need {
			others := strings.Fields(attribute("/proc/sys/net/ipv4", name))
			findings = append(findings, checkBuffers.found(Warning, "net.ipv4.%s stops a socket's buffer at %s, and it takes %s %s",
				name, bytesize.Format(most), bytesize.Format(need), purpose).
				mend("sysctl -w net.ipv4.%s='%s %d'", name, strings.Join(others[:len(others)-1], " "), min(need, 1<<30)))
		}
	}
	return findings
}
