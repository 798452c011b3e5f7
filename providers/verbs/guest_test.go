//go:build rdma && rdmavm

// These tests change links, so they are only for the guest of scripts/rdma-vm.

package verbs

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
)

func TestPortGoesAndReturns(t *testing.T) {
	link, err := netlink.LinkByName("rail0")
	require.NoError(t, err)
	s := rdmatest.Open(t, Provider{}, nil)
	first := s.Rails()[0]
	require.Equal(t, "198.18.0.1/24", first.Subnet.String())

	require.NoError(t, netlink.LinkSetDown(link))
	t.Cleanup(func() { require.NoError(t, netlink.LinkSetUp(link)) })
	s.Await("the rail to go", func() bool { return len(s.Rails()) == 1 })
	require.Positive(t, s.RailChanges)
	require.NoError(t, s.Try(s.Rails()[0]))

	require.NoError(t, netlink.LinkSetUp(link))
	s.Await("the rail to return", func() bool { return s.Rails()[0] == first })
	require.NoError(t, s.Try(first))
}
