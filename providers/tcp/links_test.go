package tcp

import (
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func TestLinksHaveWhatAScanNeeds(t *testing.T) {
	want, err := net.InterfaceByName("lo")
	require.NoError(t, err)
	links, err := listLinks()
	require.NoError(t, err)
	i := slices.IndexFunc(links, func(link netlink.Link) bool { return link.Attrs().Name == "lo" })
	require.GreaterOrEqual(t, i, 0)
	assert.Equal(t, want.Index, links[i].Attrs().Index)
	const flags = unix.IFF_UP | unix.IFF_LOWER_UP | unix.IFF_LOOPBACK
	assert.EqualValues(t, flags, links[i].Attrs().RawFlags&flags)
}
