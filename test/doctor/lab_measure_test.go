//go:build lab

package doctor

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/cli/doctor"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// pair returns the pair of one rail's two ends.
func (r report) pair(t *testing.T, rail int) doctor.Pair {
	t.Helper()
	device := lab.Device(rail)
	i := slices.IndexFunc(r.Pairs, func(p doctor.Pair) bool { return p.Local.Device == device && p.Remote.Device == device })
	require.GreaterOrEqual(t, i, 0, "no pair on %s in %+v", device, r.Pairs)
	return r.Pairs[i]
}

func largestPackets(p doctor.Pair) [2]int {
	return [2]int{p.Outbound.LargestPacket, p.Inbound.LargestPacket}
}

// A busy host can only lower a rate, so the bound below is loose and that above is tight.
func TestEachRateFollowsItsShaper(t *testing.T) {
	h := newHosts(t, lab.Direct, lab.Direct)
	limits := [2]struct{ out, in float64 }{{10, 200}, {50, 50}}
	for rail, limit := range limits {
		const shape = "tc qdisc replace dev rail%d root tbf rate %vmbit burst 32k latency 200ms"
		h.on("a", fmt.Sprintf(shape, rail, limit.out))
		h.on("b", fmt.Sprintf(shape, rail, limit.in))
	}
	a, b := h.compare()
	for rail, limit := range limits {
		p := a.pair(t, rail)
		t.Logf("%v: %.1f Mbit/s out, %.1f in", p, p.Outbound.Rate, p.Inbound.Rate)
		for _, share := range []float64{p.Outbound.Rate / limit.out, p.Inbound.Rate / limit.in} {
			assert.Less(t, share, 1.2)
			assert.Greater(t, share, 0.1)
		}
		assert.Positive(t, p.RoundTrip())
		assert.Equal(t, p.Outbound, b.pair(t, rail).Inbound)
		assert.Equal(t, p.Inbound, b.pair(t, rail).Outbound)
		for _, host := range []string{"a", "b"} {
			assert.Regexp(t, "overlimits [1-9]", h.on(host, "tc -s qdisc show dev "+lab.Device(rail)), "the shaper held nothing back")
		}
	}
	for _, p := range a.Pairs {
		if p.Local.Device != p.Remote.Device {
			assert.Equal(t, doctor.EchoResult{Problem: p.Outbound.Problem}, p.Outbound)
		}
	}
}

func TestTheLargestPacketOnACableIsTheLowerMTU(t *testing.T) {
	h := newHosts(t, lab.Direct, lab.IPv6, lab.Direct, lab.Direct)
	h.on("b", "ip link set rail2 mtu 1500")
	for _, host := range []string{"a", "b"} {
		h.on(host, "ip link set rail3 mtu 65520") // more than half of a first window
	}
	a, _ := h.compare()
	for rail, want := range []int{9000, 9000, 1500, 65520} {
		assert.Equal(t, [2]int{want, want}, largestPackets(a.pair(t, rail)), "rail %d", rail)
		assert.Positive(t, a.pair(t, rail).Outbound.Rate, "rail %d", rail)
	}
}

func TestTheLargestPacketThroughARouterThatSendsICMP(t *testing.T) {
	h := newHosts(t, lab.Routed)
	h.on("mid", "ip route replace 198.19.0.0/24 dev b0 mtu lock 1400")
	h.on("a", "sysctl -w net.ipv4.tcp_timestamps=0") // which changes the headers' size
	a, _ := h.compare()
	p := a.pair(t, 0)
	assert.Equal(t, 1400, p.Outbound.LargestPacket)
	assert.Equal(t, 1400, p.LargestPacket())
	assert.Positive(t, min(p.Outbound.Rate, p.Inbound.Rate))
	assert.Contains(t, h.on("a", "ip route get 198.19.0.2 from 198.18.0.1 oif rail0"), "mtu 1400", "no ICMP came")
}

func TestTheLargestPacketThroughASwitchThatDropsInSilence(t *testing.T) {
	h := newHosts(t, lab.Switched, lab.Direct)
	h.lab("switch-mtu", "0", "4000")
	a, _ := h.compare()
	p := a.pair(t, 0)
	assert.Equal(t, p.Outbound.LargestPacket, p.Inbound.LargestPacket)
	assert.Contains(t, []int{4000, 4004}, p.LargestPacket(), "a kernel may leave room for a VLAN tag")
	assert.Positive(t, p.Outbound.Lost, "the switch dropped nothing")
	assert.Zero(t, max(p.Outbound.Rate, p.Inbound.Rate))
	assert.Contains(t, a.of("mtu"), fmt.Sprint("interfaces to ", p.LargestPacket()))
	assert.Positive(t, a.pair(t, 1).Outbound.Rate)
}

func TestTheLargestPacketWhereICMPNamesTooLargeASize(t *testing.T) {
	h := newHosts(t, lab.Routed)
	h.on("a", "ip link set rail0 gso_max_segs 1")
	h.on("mid", `ip route replace 198.19.0.0/24 dev b0 mtu lock 3000; nft "add table inet hole
		add chain inet hole out { type filter hook postrouting priority 0; }
		add rule inet hole out oifname b0 meta length > 1437 counter drop"`)
	a, _ := h.compare()
	assert.Equal(t, 1437, a.pair(t, 0).Outbound.LargestPacket)
	assert.Regexp(t, "packets [1-9]", h.on("mid", "nft list table inet hole"))
}

func TestAPairThatOnlyOneSideCanDialIsMeasuredFromThatSide(t *testing.T) {
	h := newHosts(t, lab.Direct)
	h.on("a", `nft "add table inet wall
		add chain inet wall in { type filter hook input priority 0; }
		add rule inet wall in tcp flags syn / syn,ack drop"`)
	a, _ := h.compare()
	p := a.pair(t, 0)
	require.False(t, p.Inbound.Connected)
	assert.Positive(t, p.RoundTrip())
	assert.Equal(t, 9000, p.LargestPacket())
	assert.Positive(t, p.Outbound.Rate)
	assert.Zero(t, p.Inbound.Rate)
}
