//go:build lab

package networks

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func (s site) vpn(a, b lab.Host) {
	s.Tunnel(a, "tun0 198.19.64.1/32", b, "tun0 198.19.64.2/32")
	s.Run(a, "ip route add 198.19.64.2 dev tun0")
	s.Run(b, "ip route add 198.19.64.1 dev tun0")
}

func TestHostsThatShareOnlyAVPN(t *testing.T) {
	for name, lans := range map[string][4]string{
		"different LANs":                        {"198.18.1.10", "198.18.1.1", "198.18.2.10", "198.18.2.1"},
		"the same address on each LAN":          {"198.18.1.10", "198.18.1.1", "198.18.1.10", "198.18.1.1"},
		"a stranger at the other's LAN address": {"198.18.1.10", "198.18.1.11", "198.18.1.11", "198.18.1.10"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 4)
			a, b := s.Hosts[0], s.Hosts[1]
			for i, h := range []lab.Host{a, b} {
				s.Cable(h, "eth0 "+lans[2*i]+"/24", s.Hosts[2+i], "eth0 "+lans[2*i+1]+"/24")
				s.Run(h, "ip route add default via %s", lans[2*i+1])
			}
			s.vpn(a, b)
			s.control(b, "198.19.64.1", a)
			assert.Equal(t, []string{"tun0"}, s.runJob("198.19.64.1", a, b)[0].carriers(1))
			s.byToken(a, b)
		})
	}
}

func TestANICIsPreferredToAVPNAndFailsOverToIt(t *testing.T) {
	s, a, b := lan(t)
	s.vpn(a, b)
	s.control(b, "198.19.64.1", a)
	assert.Equal(t, []string{"eth0"}, s.runJob("198.19.64.1", a, b)[0].carriers(1))
	assert.Less(t, s.sent(a, "tun0"), mib)

	client, server := s.byToken(a, b)
	stream := lab.StartStream(client, server, lab.Workload{Sizes: []int{8, mib}})
	s.Run(a, "ip link set eth0 down")
	lab.Await(t, "the VPN carries the stream", func() bool { return s.sent(a, "tun0") > 4*mib })
	s.Run(a, "ip link set eth0 up")
	lab.Await(t, "the NIC has it back", func() bool {
		paths := client.ActivePaths(server)
		return len(paths) == 1 && paths[0].Device == "eth0"
	})
	stream.Finish()
}

func TestAnOverlayAndItsBridgeOnlyStandBy(t *testing.T) {
	for name, overlay := range map[string]string{
		"routed, as by flannel": `ip addr add 198.19.$me.0/32 dev vxlan0
			ip route add 198.19.$other.0/24 via 198.19.$other.0 dev vxlan0 onlink
			ip addr add 198.19.$me.1/24 dev cni0`,
		"bridged": "ip link set vxlan0 master cni0; ip addr add 198.19.0.$me/24 dev cni0",
	} {
		t.Run(name, func(t *testing.T) {
			s, a, b := lan(t)
			for i, h := range []lab.Host{a, b} {
				s.Run(h, `me=%d other=%d
					ip link add vxlan0 up type vxlan id 1 dstport 4789 remote 198.18.0.$other dev eth0
					ip link add cni0 up type bridge
					ip link add pod0 up master cni0 type veth peer name pod1
					ip link set pod1 up
					%s`, 1+i, 2-i, overlay)
			}
			master := map[bool]string{true: "198.19.0.1", false: "198.19.1.1"}[name == "bridged"]
			s.control(b, master, a)
			assert.Equal(t, []string{"eth0"}, s.runJob(master, a, b)[0].carriers(1))
			client, server := s.byToken(a, b)
			assert.Len(t, client.ActivePaths(server), 1)
			assert.Less(t, s.sent(a, "vxlan0")+s.sent(b, "vxlan0"), mib)

			s.filter(b, "iifname eth0 meta l4proto tcp counter drop")
			converse(client, server)
			assert.Positive(t, s.filtered(b))
			assert.Greater(t, s.sent(a, "vxlan0"), 4*mib)
		})
	}
}

func TestABridgedNICIsStillARail(t *testing.T) {
	s, a, b := lan(t)
	s.Cable(a, "eth1", b, "eth1")
	for i, h := range []lab.Host{a, b} {
		s.Run(h, "ip link add br0 up type bridge; ip link set eth1 master br0; ip addr add 198.18.1.%d/24 dev br0", 1+i)
	}
	s.control(b, "198.18.1.1", a)
	client, server := s.byToken(a, b)
	lab.Await(t, "both are active", func() bool { return len(client.ActivePaths(server)) == 2 })
}

func TestAddressesThatOnlyTheRoutingTableReaches(t *testing.T) {
	t.Run("on loopback, over unnumbered links", func(t *testing.T) {
		s := newSite(t, 3)
		a, b, router := s.Hosts[0], s.Hosts[1], s.Hosts[2]
		s.Run(router, "sysctl -qw net.ipv4.ip_forward=1; ip addr add 198.18.0.254/32 dev lo")
		for i, h := range []lab.Host{a, b} {
			s.Cable(h, "eth0", router, fmt.Sprint("port", i))
			s.Run(h, "ip addr add 198.18.0.%d/32 dev lo; ip route add default via 198.18.0.254 dev eth0 onlink", 1+i)
			s.Run(router, "ip route add 198.18.0.%d dev port%d", 1+i, i)
		}
		s.control(b, "198.18.0.1", a)
		s.runJob("198.18.0.1", a, b)
		s.byToken(a, b)
	})
	t.Run("out by one NIC and back by another", func(t *testing.T) {
		s := newSite(t, 3)
		a, b, router := s.Hosts[0], s.Hosts[1], s.Hosts[2]
		s.Cable(a, "eth0 198.18.0.1/24", router, "a0 198.18.0.254/24")
		s.Cable(a, "eth1 198.18.1.1/24", router, "a1 198.18.1.254/24")
		s.Cable(b, "eth0 198.18.2.1/24", router, "b0 198.18.2.254/24")
		s.Run(router, "sysctl -qw net.ipv4.ip_forward=1; ip route add 198.18.0.1 via 198.18.1.1; ip route add blackhole 198.18.1.1")
		s.Run(router, "ip neigh add 198.18.1.1 lladdr %s dev a1", s.Run(a, "cat /sys/class/net/eth1/address"))
		s.Run(a, "ip route add default via 198.18.0.254")
		s.Run(b, "ip route add default via 198.18.2.254")
		s.control(b, "198.18.0.1", a)
		s.runJob("198.18.0.1", a, b)
		s.byToken(a, b)
		s.byToken(b, a)
	})
	t.Run("link-local, beside LANs that do not meet", func(t *testing.T) {
		s := newSite(t, 3)
		a, b := s.Hosts[0], s.Hosts[1]
		s.Cable(a, "eth0 198.18.1.1/24", s.Hosts[2], "port0")
		s.Cable(b, "eth0 198.18.2.1/24", s.Hosts[2], "port1")
		s.Cable(a, "eth1 fe80::1/64", b, "eth1 fe80::2/64")
		s.control(b, "fe80::1%"+s.Run(b, "cat /sys/class/net/eth1/ifindex"), a)
		s.runJob("fe80::1%eth1", a, b)
	})
}

func TestNoLimitCostsAHostItsOnlyWorkingAddress(t *testing.T) {
	const bridge = `ip link add br$i up type bridge; ip link add v$i up master br$i type veth peer name p$i; ip link set p$i up
		ip addr add 198.19.$i.$me/32 dev br$i`
	for name, c := range map[string]struct {
		count   int
		command string
		tokens  bool
	}{
		"bridges":            {40, bridge, true},
		"NICs":               {40, "ip link add v$i up type veth peer name p$i; ip link set p$i up; ip addr add 10.$me.$i.1/24 dev v$i", true},
		"aliases":            {200, "ip addr add 198.19.$i.$me/32 dev eth0", true},
		"subnets on one NIC": {60, "ip addr add 10.$me.$i.1/24 dev eth0", true},
		"more than fit":      {200, "ip addr add 10.$me.$i.1/24 dev eth0", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2)
			a, b := s.Hosts[0], s.Hosts[1]
			s.Cable(a, "eth0", b, "eth0")
			for i, h := range []lab.Host{a, b} {
				s.Run(h, "me=%d; for i in $(seq %d); do %s; done", 1+i, c.count, c.command)
			}
			if name == "bridges" || name == "NICs" { // so that it is the last device too
				s.Run(a, "ip link del eth0")
				s.Cable(a, "eth0", b, "eth0")
			}
			s.Run(a, "ip addr add 198.18.0.1/24 dev eth0")
			s.Run(b, "ip addr add 198.18.0.2/24 dev eth0")
			s.control(b, "198.18.0.1", a)
			s.runJob("198.18.0.1", a, b)
			if c.tokens {
				s.byToken(a, b)
			}
		})
	}
}

func TestListenFixesOnlyFirstContact(t *testing.T) {
	s, a, b := lan(t)
	s.Cable(a, "eth1 198.18.1.1/24", b, "eth1 198.18.1.2/24")
	client, server := a.With(key).Start(), b.With(key, "WEFT_LISTEN=198.18.0.2:7000").Start()
	require.NoError(t, client.ConnectAt("198.18.0.2:7000", server))
	lab.Await(t, "both rails are active", func() bool { return len(client.ActivePaths(server)) == 2 })

	// The port is another server's at the other address.
	second := b.With(key, "WEFT_LISTEN=198.18.1.2:7000").Start()
	require.NoError(t, client.ConnectAt("198.18.1.2:7000", second))
	converse(client, second)

	s.Run(b, "ip link set eth0 down")
	converse(client, server)

	private := b.With(key, "WEFT_LISTEN=127.0.0.1:7001").Start()
	assert.Error(t, a.With("WEFT_PEER_TIMEOUT=1s").Start().Connect(private))
}

func TestAChosenInterfaceHoldsWhateverThePeerAdvertises(t *testing.T) {
	s, a, b := lan(t)
	s.vpn(a, b)
	s.control(a, "198.18.0.2", b)
	s.Run(b, "nft 'add table ip nat; add chain ip nat in { type nat hook prerouting priority -100; }; add rule ip nat in iifname eth0 ip daddr 198.18.0.9 dnat to 198.18.0.2'")
	s.Run(a, "ip route add 198.18.0.9 via 198.18.0.2")
	server := b.With("WEFT_ADVERTISE=198.18.0.9")
	s.byToken(a.With("FI_TCP_IFACE=tun0"), server)
	assert.Error(t, a.With("FI_TCP_IFACE=lo", "WEFT_PEER_TIMEOUT=1s").Start().Connect(server.Start()))
	assert.Less(t, s.sent(a, "eth0"), 16<<10)
}

func TestACallToANICWithNoRouteBack(t *testing.T) {
	s := newSite(t, 3)
	a, b, router := s.Hosts[0], s.Hosts[1], s.Hosts[2]
	s.Cable(a, "eth0 198.18.0.1/24", router, "a0 198.18.0.254/24")
	s.Cable(a, "eth1 198.18.1.1/24", router, "a1 198.18.1.254/24")
	s.Cable(b, "eth0 198.18.2.1/24", router, "b0 198.18.2.254/24")
	s.Run(router, "sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=2")
	s.Run(a, "ip route add default via 198.18.0.254; sysctl -qw net.ipv4.conf.all.rp_filter=2")
	s.Run(b, "ip route add default via 198.18.2.254")
	s.control(b, "198.18.1.1", a)
	s.runJob("198.18.1.1", a, b)
}

func TestANICThatDropsLargePacketsStaysOutOfUse(t *testing.T) {
	s, a, b := lan(t)
	s.vpn(a, b)
	s.filter(b, "iifname eth0 meta length gt 1400 counter drop")
	client, server := s.byToken(a, b)
	failovers := func() (n int) {
		for _, path := range client.Paths(server) {
			n += path.Failovers
		}
		return n
	}
	stream := lab.StartStream(client, server, lab.Workload{Sizes: []int{8, mib}})
	defer stream.Finish()
	lab.Await(t, "it has failed", func() bool { return failovers() > 0 })
	time.Sleep(2 * time.Second) // for the other ways over that NIC to fail too
	before := failovers()
	for range 2 {
		dropped := s.filtered(b)
		time.Sleep(2 * time.Second)
		lab.Await(t, "it is still being tested", func() bool { return s.filtered(b) > dropped })
	}
	assert.Equal(t, before, failovers())

	s.Run(b, "nft flush ruleset")
	lab.Await(t, "it is back", func() bool {
		paths := client.ActivePaths(server)
		return len(paths) == 1 && paths[0].Device == "eth0"
	})
}

func TestTheErrorNamesWhatTheAddressesShow(t *testing.T) {
	s, a, b := lan(t)
	a = a.With("WEFT_PEER_TIMEOUT=1s")
	assert.ErrorContains(t, a.Start().Connect(b.With(key, "WEFT_LISTEN=127.0.1.1:7000").Start()), "listens only on loopback")
	s.Run(b, "ip addr flush dev eth0; ip addr add 2001:db8::2/64 dev eth0 nodad")
	assert.ErrorContains(t, a.Start().Connect(b.Start()), "a family in common")
}
