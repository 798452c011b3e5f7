package verbs

import (
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/rdma"
)

func roce(device, netdev string, state rdma.PortState, far bool, ips ...string) *adapter {
	s := portState{Port: rdma.Port{State: state}, device: device, number: 1, netdev: netdev, far: far, partition: partition{key: defaultPartition}}
	for i, text := range ips {
		ip := netip.MustParseAddr(text)
		gid := rdma.GID{Value: ip.As16(), Index: uint32(i), Type: rdma.GIDRoCEv2}
		s.gids = append(s.gids, gidEntry{GID: gid, netdev: netdev, subnet: netip.PrefixFrom(ip, 24)})
	}
	return &adapter{name: device, ports: []portState{s}}
}

func TestChoose(t *testing.T) {
	adapters := []*adapter{
		{name: "irdma0", err: checkTransport(rdma.IWARP)},
		roce("mlx5_1", "eth1", rdma.PortActive, true, "192.0.2.1"),
		roce("mlx5_10", "eth10", rdma.PortActive, false, "198.51.100.1"),
		roce("mlx5_2", "eth2", rdma.PortDown, false),
	}
	for name, c := range map[string]struct {
		Provider
		rails, want []string
		problem     string
	}{
		"everything":       {want: []string{"mlx5_10", "mlx5_1", "mlx5_2"}},
		"device prefix":    {Provider: Provider{Devices: []string{"MLX5_1"}}, want: []string{"mlx5_10", "mlx5_1"}},
		"exact interface":  {Provider: Provider{Interfaces: []string{"eth1"}}, want: []string{"mlx5_1"}},
		"interface prefix": {Provider: Provider{Interfaces: []string{"eth"}, MaxPorts: 2}, want: []string{"mlx5_10", "mlx5_1"}},
		"rail by address":  {rails: []string{"192.0.2.1"}, want: []string{"mlx5_1"}},
		"rails by name":    {rails: []string{"eth10", "mlx5_1:1"}, want: []string{"mlx5_10", "mlx5_1"}},
		"near":             {Provider: Provider{NearOnly: true}, want: []string{"mlx5_10", "mlx5_2"}},
		"none near":        {Provider: Provider{NearOnly: true}, rails: []string{"mlx5_1"}, want: []string{"mlx5_1"}},
		"map":              {Provider: Provider{Ports: []UnitPort{{1, 1}}}, want: []string{"mlx5_1"}},
		"map to down":      {Provider: Provider{Ports: []UnitPort{{1, 1}, {3, 1}}}, problem: "mlx5_2:1 is down"},
		"map to no unit":   {Provider: Provider{Ports: []UnitPort{{4, 1}}}, problem: "units here are 0 to 3"},
		"map to no port":   {Provider: Provider{Ports: []UnitPort{{1, 0}}}, problem: "ports are 1 to 1"},
		"iWARP":            {Provider: Provider{Devices: []string{"irdma"}}, problem: "iWARP"},
		"no such GID":      {Provider: Provider{GIDIndex: new(3)}, problem: "no GID at index 3"},
		"nothing":          {Provider: Provider{Devices: []string{"hfi"}}, problem: "check FI_VERBS_IFACE"},
	} {
		t.Run(name, func(t *testing.T) {
			choices, err := c.choose(adapters, c.rails)
			if c.problem != "" {
				require.ErrorContains(t, err, c.problem)
				return
			}
			require.NoError(t, err)
			var got []string
			for _, choice := range choices {
				got = append(got, choice.adapter.name)
			}
			require.Equal(t, c.want, got)
		})
	}
}

func TestDefaultGIDReachesFurthest(t *testing.T) {
	ips := []string{"fe80::1", "2001:db8::1", "192.0.2.1"}
	for last := range ips {
		gid, err := roce("rxe0", "eth0", rdma.PortActive, false, ips[:last+1]...).ports[0].source(nil)
		require.NoError(t, err)
		require.Equal(t, ips[last], gid.ip().String())
	}
}

// In a pod, the host's and other pods' GIDs come first, and their interfaces' indexes may be in use here too.
func TestAGIDOfAnotherNamespaceIsNotTaken(t *testing.T) {
	lo, err := net.InterfaceByName("lo")
	require.NoError(t, err)
	s := roce("mlx5_0", "", rdma.PortActive, false).ports[0]
	add := func(ip string, netdev int) {
		gid := rdma.GID{Value: netip.MustParseAddr(ip).As16(), Index: uint32(len(s.gids)), Type: rdma.GIDRoCEv2, Interface: uint32(netdev)}
		s.gids = append(s.gids, resolveGID(gid))
	}
	add("192.0.2.1", lo.Index)
	add("127.0.0.1", 1<<30)
	_, err = s.source(nil)
	require.ErrorContains(t, err, "no GID in this network namespace")

	add("127.0.0.1", lo.Index)
	gid, err := s.source(nil)
	require.NoError(t, err)
	require.EqualValues(t, 2, gid.Index)
	_, err = s.source(new(0))
	require.ErrorContains(t, err, "no GID at index 0")
}
