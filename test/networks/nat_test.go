//go:build lab

package networks

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

var portRange = []string{"FI_TCP_PORT_LOW_RANGE=7000", "FI_TCP_PORT_HIGH_RANGE=7009"}

// behindNATs makes two gateways, at 198.18.0.1 and 198.18.0.2, with so many hosts behind each. Those are at
// 172.17.0.2 and on, on both sides, and may dial out.
func behindNATs(t *testing.T, each int) (s site, gateways []lab.Host, hosts [2][]lab.Host) {
	s = newSite(t, 2+2*each)
	gateways = s.Hosts[:2]
	s.Cable(gateways[0], "eth0 198.18.0.1/24", gateways[1], "eth0 198.18.0.2/24")
	for side, gateway := range gateways {
		s.Run(gateway, `sysctl -qw net.ipv4.ip_forward=1
			ip link add docker0 up type bridge; ip addr add 172.17.0.1/16 dev docker0
			nft 'add table ip nat
				add chain ip nat in { type nat hook prerouting priority -100; }
				add chain ip nat out { type nat hook postrouting priority 100; }
				add rule ip nat out ip saddr 172.17.0.0/16 oifname eth0 masquerade
				add rule ip nat out ip saddr 172.17.0.0/16 ct status dnat masquerade'`)
		hosts[side] = s.Hosts[2+side*each:][:each]
		for i, h := range hosts[side] {
			s.Cable(h, fmt.Sprintf("eth0 172.17.0.%d/16", 2+i), gateway, fmt.Sprint("veth", i))
			s.Run(gateway, "ip link set veth%d master docker0; ip link set veth%[1]d type bridge_slave hairpin on", i)
			s.Run(h, "ip route add default via 172.17.0.1")
		}
	}
	return s, gateways, hosts
}

// publish forwards a gateway's ports, as docker run -p does.
func (s site) publish(gateway lab.Host, ports, to string) {
	s.Run(gateway, "nft 'add rule ip nat in ip daddr 198.18.0.0/24 iifname != lo fib daddr type local tcp dport %s dnat to %s'", ports, to)
}

// After this, the other side has nothing more to send.
var takeAcknowledgements = lab.NewTask("take acknowledgements", func(ctx context.Context, r *lab.Rank, token string) error {
	return cmp.Or(r.Peer(token).Send(ctx, 1, nil), r.Peer(token).Flush(ctx))
})

func TestBothHostsBehindOneToOneNAT(t *testing.T) {
	s, gateways, hosts := behindNATs(t, 1)
	a, b := hosts[0][0], hosts[1][0]
	for _, gateway := range gateways {
		s.publish(gateway, "1-65535", "172.17.0.2")
	}
	s.control(b, "198.18.0.1", a)
	paths := s.runJob("198.18.0.1", a, b)[0].Paths[1]
	assert.True(t, paths[0].Sealed && !paths[0].Proxied)
	assert.Equal(t, "198.18.0.2", paths[0].RemoteAddr.Addr().String())
	s.runJob("198.18.0.1", a, a, b, b)
	s.runJob("198.18.0.1", a, b, a, b)
	s.runJob("198.18.0.1", a.With("FI_TCP_IFACE=eth0"), b.With("FI_TCP_IFACE=eth0"), a, b)

	// With no rendezvous, nobody has seen the server's address.
	assert.ErrorContains(t, a.Start().Connect(b.Start()), "[172.17.0.2] are this host's too, so it is behind a NAT")
	client, server := s.byToken(a, b.With("WEFT_ADVERTISE=198.18.0.2"))

	// The end of a connection comes from the peer's own host. Bytes that it had not read would make that a reset, which a NAT can send too.
	takeAcknowledgements.Run(server, client.Token)
	waiting := awaitEnd.Start(client, server.Token)
	server.Kill()
	start := time.Now()
	assert.ErrorContains(t, waiting.Err(), "it has exited")
	assert.Less(t, time.Since(start), prompt)
}

func TestContainersWithPublishedPorts(t *testing.T) {
	t.Run("only the rendezvous port", func(t *testing.T) {
		s, gateways, hosts := behindNATs(t, 1)
		a, b := hosts[0][0], hosts[1][0]
		s.publish(gateways[0], fmt.Sprint(rendezvousPort), "172.17.0.2")
		s.control(b, "198.18.0.1", a)
		s.runJob("198.18.0.1", a, b)
		s.runJob("198.18.0.1", a, b, b, b)
		only := []string{fmt.Sprint("FI_TCP_PORT_LOW_RANGE=", rendezvousPort), fmt.Sprint("FI_TCP_PORT_HIGH_RANGE=", rendezvousPort)}
		s.runJob("198.18.0.1", a.With(only...), b.With(only...))
	})
	t.Run("four, with a port each", func(t *testing.T) {
		s, gateways, hosts := behindNATs(t, 2)
		s.publish(gateways[0], fmt.Sprint(rendezvousPort), "172.17.0.2")
		var ranks []lab.Host
		for rank := range 4 {
			port := fmt.Sprint(7000 + rank%2)
			s.publish(gateways[rank/2], port, fmt.Sprint("172.17.0.", 2+rank%2))
			ranks = append(ranks, hosts[rank/2][rank%2].With("FI_TCP_PORT_LOW_RANGE="+port, "FI_TCP_PORT_HIGH_RANGE="+port))
		}
		s.control(ranks[3], "198.18.0.1", ranks[0])
		s.runJob("198.18.0.1", ranks...)
	})
	t.Run("four, at other ports outside", func(t *testing.T) {
		s, gateways, hosts := behindNATs(t, 2)
		s.publish(gateways[0], fmt.Sprint(rendezvousPort), "172.17.0.2")
		var ranks, advertised []lab.Host
		for rank := range 4 {
			s.publish(gateways[rank/2], fmt.Sprint(17000+rank), fmt.Sprintf("172.17.0.%d:7000", 2+rank%2))
			h := hosts[rank/2][rank%2].With("FI_TCP_PORT_LOW_RANGE=7000", "FI_TCP_PORT_HIGH_RANGE=7000", "WEFT_PEER_TIMEOUT=5s")
			ranks, advertised = append(ranks, h), append(advertised, h.With(fmt.Sprintf("WEFT_ADVERTISE=198.18.0.%d:%d", 1+rank/2, 17000+rank)))
		}
		require.True(t, s.PlainTCP(ranks[1], "198.18.0.2:17003", ranks[3], 7000))
		s.runJob("198.18.0.1", advertised...)
		assert.ErrorContains(t, startJob("198.18.0.1", ranks...)[1].Err(), "WEFT_ADVERTISE")
	})
}

func TestATokenThroughAForwardedPort(t *testing.T) {
	s, gateways, hosts := behindNATs(t, 1)
	a, b := hosts[0][0], hosts[1][0].With(key, "WEFT_LISTEN=:7000")
	s.publish(gateways[1], "17000", "172.17.0.2:7000")
	require.True(t, s.PlainTCP(a, "198.18.0.2:17000", b, 7000))

	client, server := s.byToken(a, b.With("WEFT_ADVERTISE=198.18.0.2:17000"))
	require.NoError(t, server.Close())
	server.Kill()

	// Or the client knows the way.
	server = b.Start()
	addr, err := fabric.ParseAddr(server.Token)
	require.NoError(t, err)
	addr, err = addr.Via("198.18.0.2:17000")
	require.NoError(t, err)
	require.NoError(t, client.ConnectAt(addr.Token(), server))
	converse(client, server)

	// While the port is not forwarded, the gateway refuses it for the server.
	stream := lab.StartStream(client, server, lab.Workload{Sizes: []int{8, mib}})
	s.Run(gateways[1], "nft flush chain ip nat in")
	require.NotEmpty(t, s.Run(a, "ss -HKtn state established"))
	lab.Await(t, "the gateway has refused for long enough", func() bool { return len(client.Logged("connection failed", "proxy or NAT")) > 6 })
	s.publish(gateways[1], "17000", "172.17.0.2:7000")
	stream.Advance(8 * mib)
	stream.Finish()
}

func TestFirewalls(t *testing.T) {
	for _, verdict := range []string{"drop", "reject with tcp reset"} {
		closed := "iifname eth0 ct state new meta l4proto tcp counter " + verdict
		t.Run("one host takes no calls: "+verdict, func(t *testing.T) {
			s, a, b := lan(t)
			s.filter(b, closed)
			s.control(b, "198.18.0.1", a)
			s.runJob("198.18.0.1", a, b)
			s.runJob("198.18.0.1", a, a, b, b)
			assert.Positive(t, s.filtered(b))
		})
		t.Run("only the rendezvous port is open: "+verdict, func(t *testing.T) {
			s, a, b := lan(t)
			s.filter(a, fmt.Sprint("tcp dport ", rendezvousPort, " accept"))
			s.filter(a, closed)
			s.filter(b, closed)
			s.control(b, "198.18.0.1", a)
			s.runJob("198.18.0.1", a, b)
			s.runJob("198.18.0.1", a, b, b, b)
			assert.Positive(t, s.filtered(a))
		})
	}
	t.Run("a range is open", func(t *testing.T) {
		s, a, b := lan(t)
		for _, h := range []lab.Host{a, b} {
			s.filter(h, fmt.Sprintf("tcp dport { %d, 7000-7009 } accept", rendezvousPort))
			s.filter(h, "iifname eth0 ct state new meta l4proto tcp drop")
		}
		s.control(b, "198.18.0.1", a)
		s.runJob("198.18.0.1", a.With(portRange...), b.With(portRange...), a.With(portRange...), b.With(portRange...))
		assert.ErrorContains(t, a.With("WEFT_PEER_TIMEOUT=2s").Start().Connect(b.Start()), "a firewall or NAT is in the way: choose its ports with FI_TCP_PORT_LOW_RANGE")
	})
}
