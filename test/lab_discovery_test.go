//go:build lab

package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestEveryRailIsFoundWithNoSettings(t *testing.T) {
	for name, kinds := range map[string][]lab.Kind{
		"four cables":    {lab.Direct, lab.Direct, lab.Direct, lab.Direct},
		"routed":         {lab.Routed, lab.Routed},
		"IPv6 only":      {lab.IPv6, lab.IPv6},
		"one of each":    {lab.Direct, lab.IPv6, lab.Routed, lab.Switched},
		"a single cable": {lab.Direct},
	} {
		t.Run(name, func(t *testing.T) {
			r, rails := promptRig(t, railsOf(t, kinds...)), []int{0, 1, 2, 3}[:len(kinds)]
			r.awaitActive(rails...)
			r.finish(r.startStriped(rails...))
		})
	}
}

func TestUnequalCountsOfRails(t *testing.T) {
	for _, usable := range [][]int{{0}, {0, 1}} {
		for _, poorer := range []string{"connects", "listens"} {
			t.Run(fmt.Sprintf("3 and %d, which %s", len(usable), poorer), func(t *testing.T) {
				network := equalRails(t, 3)
				host := map[string]lab.Host{"connects": network.A, "listens": network.B}[poorer]
				for rail := len(usable); rail < 3; rail++ {
					network.IP(host, "addr flush dev "+lab.Device(rail))
				}
				checkOnlyRails(promptRig(t, network), usable...)
			})
		}
	}
}

// checkOnlyRails checks that payload takes these of three rails, and no other.
func checkOnlyRails(r rig, rails ...int) {
	r.t.Helper()
	r.awaitActive(rails...)
	r.finish(r.startStriped(rails...))
	for rail := range 3 {
		if !slices.Contains(rails, rail) {
			assert.Less(r.t, r.Sent(rail, r.A)+r.Sent(rail, r.B), int64(64*kib), "sent on rail %d", rail)
		}
	}
}

func TestSettingsChooseRails(t *testing.T) {
	for setting, rails := range map[string][]int{
		"WEFT_RAILS=rail0,rail2":                        {0, 2},
		"WEFT_RAILS=198.18.1.1,198.18.1.2":              {1},
		"FI_OFI_MRAIL_ADDR=rail1,198.18.2.1,198.18.2.2": {1, 2},
		"FI_TCP_IFACE=rail2":                            {2},
	} {
		t.Run(setting, func(t *testing.T) { checkOnlyRails(newRig(t, equalRails(t, 3), setting), rails...) })
	}
}

func TestARailOverTheCapStandsByUntilNeeded(t *testing.T) {
	r := newRig(t, equalRails(t, 3), "WEFT_MAX_RAILS=2")
	lab.Await(t, "every rail is proven", func() bool { return len(r.a.Paths(r.b)) == 3 })
	var active, standby []int
	for rail := range 3 {
		if r.path(rail).State == fabric.PathStandby {
			standby = append(standby, rail)
		} else {
			active = append(active, rail)
		}
	}
	require.Len(t, standby, 1)

	streams := r.startStriped(active...)
	assert.Less(t, r.Sent(standby[0], r.A)+r.Sent(standby[0], r.B), int64(64*kib))

	r.Down(active[0], r.A)
	r.awaitPayload(r.A, active[1], standby[0])
	r.awaitPayload(r.B, active[1], standby[0])
	r.finish(streams)
}

func TestRailsPairByReachNotByOrder(t *testing.T) {
	r := promptRig(t, railsOf(t, lab.Crossed, lab.Crossed))
	r.awaitActive(0, 1)
	assert.Equal(t, lab.Device(1), r.path(0).RemoteDevice)
	assert.Equal(t, lab.Device(0), r.path(1).RemoteDevice)
	r.finish(r.startStriped(0, 1))
}

func TestRailsOnOneSubnetEachCarryAShare(t *testing.T) {
	network := oneSubnet(t)
	for _, host := range []lab.Host{network.A, network.B} {
		require.NoError(t, host.Command("sysctl", "-w", "net.ipv4.conf.all.arp_ignore=1", "net.ipv4.conf.all.arp_announce=2").Run())
	}
	r := newRig(t, network)
	assert.Greater(t, r.leastShare(), 0.3)
	assert.Empty(t, r.b.Logged("level=WARN", "share one interface"))
}

func TestRailsOnOneSubnetWarnIfTheyAnswerForEachOther(t *testing.T) {
	network := oneSubnet(t)
	for _, host := range []lab.Host{network.A, network.B} {
		require.NoError(t, host.Command("sysctl", "-w", "net.ipv4.conf.all.arp_ignore=0", "net.ipv4.conf.all.arp_announce=0").Run())
	}
	r := newRig(t, network)
	lab.StartStream(r.a, r.b, counted(bulk, 256)).Finish()
	for _, p := range []*lab.Process{r.a, r.b} {
		assert.Len(t, p.Logged("level=WARN", "share one interface", "arp_ignore=1"), 1)
	}
}

func oneSubnet(t *testing.T) *lab.Network {
	network := lab.NewNetwork(t)
	network.Add(0, "2gbit", lab.Switched)
	network.Add(1, "2gbit", lab.Switched)
	return network
}

// leastShare sends 256 MiB from a to b, and returns the least part of it that
// either host's kernel counted on either of two rails.
func (r rig) leastShare() float64 {
	const size = 256 * mib
	r.awaitActive(0, 1)
	lab.StartStream(r.a, r.b, counted(bulk, size/mib)).Finish()
	return float64(min(r.Sent(0, r.A), r.Sent(1, r.A), r.Received(0, r.B), r.Received(1, r.B))) / size
}

func TestABridgeWithTheSameAddressOnBothHostsIsLeftAlone(t *testing.T) {
	network := lab.NewNetwork(t)
	onBoth := func(commands ...string) {
		for _, command := range commands {
			network.IP(network.A, command)
			network.IP(network.B, command)
		}
	}
	check := func(env ...string) {
		r := promptRig(t, network, env...)
		streams := r.startStriped(0)
		assert.Len(t, r.a.Paths(r.b), 1)
		assert.Empty(t, r.a.Logged("level=WARN"))
		assert.Empty(t, r.a.Logged("msg=dialling", "172.17.0.1"))
		r.finish(streams)
	}
	onBoth("link add docker0 up type bridge", "addr add 172.17.0.1/16 dev docker0")
	network.Add(0, railRate, lab.Direct)
	check()

	// A container keeps the bridge running.
	onBoth("link add veth0 up master docker0 type veth peer name veth1", "link set veth1 up")
	for _, host := range []lab.Host{network.A, network.B} {
		lab.Await(t, "the bridge is running", func() bool {
			state, err := host.Command("cat", "/sys/class/net/docker0/operstate").Output()
			return err == nil && string(state) == "up\n"
		})
	}
	check()

	// With one port on both hosts, a dial to the bridge would reach the dialler.
	check("FI_TCP_PORT_LOW_RANGE=7000", "FI_TCP_PORT_HIGH_RANGE=7000")
}

func TestDeadCandidatesDoNotDelayConnecting(t *testing.T) {
	network := equalRails(t, 3)
	network.Drop(0, network.B)
	network.Drop(1, network.A)
	r := promptRig(t, network)
	streams := r.startStriped(2)

	assert.Positive(t, r.Pass(0))
	assert.Positive(t, r.Pass(1))
	r.awaitActive(0, 1, 2)
	r.awaitPayload(r.A, 0, 1)
	r.finish(streams)
}

func TestRailsThatAppearLaterAreUsed(t *testing.T) {
	r := newRig(t, railsOf(t, lab.Direct, lab.Bare))
	streams := r.startStriped(0)

	r.IP(r.A, "addr add 198.18.1.1/24 dev rail1")
	r.IP(r.B, "addr add 198.18.1.2/24 dev rail1")
	r.awaitActive(0, 1)
	r.Add(2, railRate, lab.Direct)
	r.awaitActive(0, 1, 2)
	r.awaitPayload(r.A, 1, 2)
	r.awaitPayload(r.B, 1, 2)

	// The conversation outlives the only address that either token held.
	r.IP(r.B, "addr flush dev rail0")
	r.awaitActive(1, 2)
	assert.Less(t, streams.advance(8*mib), stallLimit)
	r.finish(streams)
}
