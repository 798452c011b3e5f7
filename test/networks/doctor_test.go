//go:build lab

package networks

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/cli/doctor"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

// diagnose has a doctor on each host, and returns what the client's says of the way between
// them, and the pairs that a job would use.
func diagnose(t *testing.T, weft string, client, server lab.Host, address string) (findings string, used []doctor.Pair) {
	t.Helper()
	listener := server.With(key).Command(weft, "doctor", "--json", "--listen", ":7000", "--wait", "20s")
	var theirs strings.Builder
	listener.Stdout = &theirs
	require.NoError(t, listener.Start())
	ours, _ := client.With(key).Command(weft, "doctor", "--json", "--connect", address, "--wait", "20s").Output() // this machine may earn warnings
	_ = listener.Wait()
	var report struct {
		Complete bool
		Errors   int
		Findings []doctor.Finding
		Pairs    []doctor.Pair
	}
	for _, text := range []string{theirs.String(), string(ours)} {
		report.Findings, report.Pairs = nil, nil
		require.NoError(t, json.Unmarshal([]byte(text), &report))
		require.True(t, report.Complete && report.Errors == 0, text)
	}
	for _, f := range report.Findings {
		if f.Check == "pairs" {
			findings += fmt.Sprintf("%s: %s\n", f.Severity, f.Text)
		}
	}
	used = slices.DeleteFunc(slices.Clone(report.Pairs), func(p doctor.Pair) bool { return !p.Matters(report.Pairs) })
	require.Len(t, used, 1)
	assert.True(t, used[0].Outbound.RoundTrip > 0 && used[0].Outbound.Rate > 0 && used[0].Outbound.LargestPacket == 1500, "%+v", used[0].Outbound)
	return findings, used
}

func TestDoctorSaysWhichWayAJobWouldGo(t *testing.T) {
	weft, remove := testenv.Build("cmd/weft")
	defer remove()
	t.Run("a forwarded port", func(t *testing.T) {
		s, gateways, hosts := behindNATs(t, 1)
		s.publish(gateways[1], "17000", "172.17.0.2:7000")
		findings, _ := diagnose(t, weft, hosts[0][0], hosts[1][0], "198.18.0.2:17000")
		assert.Regexp(t, `^note: .* through a NAT: .* to 198.18.0.2:17000, and only when this host dials\n$`, findings)
	})
	t.Run("a proxy", func(t *testing.T) {
		s, a, middle, b := apart(t)
		s.Proxy(middle, ":17000", "198.18.1.1:7000")
		findings, _ := diagnose(t, weft, a, b, "198.18.0.254:17000")
		assert.Regexp(t, `^note: .* through a proxy`, findings)
	})
	t.Run("a VPN", func(t *testing.T) {
		s, a, _, b := apart(t)
		s.vpn(a, b)
		findings, _ := diagnose(t, weft, a, b, "198.19.64.2:7000")
		assert.Regexp(t, `^note: .* through a tunnel or bridge: tcp tun0 \(198.19.64.1\) to tun0 \(198.19.64.2\)\n$`, findings)
	})
	t.Run("a VPN beside a NIC", func(t *testing.T) {
		s, a, b := lan(t)
		s.vpn(a, b)
		findings, used := diagnose(t, weft, a, b, "198.19.64.2:7000")
		assert.Regexp(t, `^ok: 1 of 4 pairs`, findings)
		assert.Equal(t, "eth0", used[0].Local.Device)
	})
}
