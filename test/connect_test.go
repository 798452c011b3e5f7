package test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/lab"
)

const sharedKey = "WEFT_KEY=a key that the test's processes share"

var (
	loopback4 = netip.MustParseAddr("127.0.0.1")
	loopback6 = netip.IPv6Loopback()
)

// reservePort returns a host:port that refuses connections until a process of
// the test listens there. Staying bound keeps the kernel from handing it out.
func reservePort(t *testing.T, ip netip.Addr) string {
	family, local := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: ip.As16()})
	if ip.Is4() {
		family, local = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4()}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, unix.Close(fd)) })
		require.NoError(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
		err = unix.Bind(fd, local)
	}
	if err != nil && ip.Is6() {
		skipOutsideCI(t, "this host has no IPv6 loopback: "+err.Error())
	}
	require.NoError(t, err)
	bound, err := unix.Getsockname(fd)
	require.NoError(t, err)
	return netip.AddrPortFrom(ip, portOf(bound)).String()
}

func portOf(addr unix.Sockaddr) uint16 {
	if addr, ok := addr.(*unix.SockaddrInet4); ok {
		return uint16(addr.Port)
	}
	return uint16(addr.(*unix.SockaddrInet6).Port)
}

func TestAClientMayStartBeforeItsServer(t *testing.T) {
	t.Parallel()
	host, address := tcp.host(t).With(sharedKey), reservePort(t, loopback4)
	checkEarlyClient(t, host.Start(), host.With("WEFT_LISTEN="+address), address)
}

func checkEarlyClient(t *testing.T, client *lab.Process, servers lab.Host, address string) {
	before := holdingsOf(client)
	for range 30 {
		require.ErrorIs(t, client.ConnectAt(address, nil), fabric.ErrPeerLost)
	}
	awaitHoldings(t, client, before)

	server := servers.Start()
	require.NoError(t, client.ConnectAt(address, server))
	converse(client, server)
	closeAll(t, client, server)
}

func TestAClosedPortFailsAtOnceWithTheReason(t *testing.T) {
	t.Parallel()
	client, address := tcp.host(t).With(sharedKey).Start(), reservePort(t, loopback4)
	start := time.Now()
	err := client.ConnectAt(address, nil)
	assert.Less(t, time.Since(start), grace)
	assert.ErrorIs(t, err, fabric.ErrPeerLost)
	assert.ErrorContains(t, err, address)
	assert.ErrorContains(t, err, "refused")
}

func TestTheTokenOfADeadProcessFailsAtOnce(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		client, dead := host.Start(), host.Start()
		dead.Kill()
		start := time.Now()
		err := client.ConnectAt(dead.Token, nil)
		assert.Less(t, time.Since(start), grace)
		assert.ErrorIs(t, err, fabric.ErrPeerLost)
		assert.ErrorContains(t, err, shortName(t, dead))
	}, shm, tcp)
}

func TestIPv6ByHostAndPort(t *testing.T) {
	t.Parallel()
	host, address := tcp.host(t).With(sharedKey), reservePort(t, loopback6)
	client, server := host.Start(), host.With("WEFT_LISTEN="+address).Start()
	require.NoError(t, client.ConnectAt(address, server))
	converse(client, server)
	closeAll(t, client, server)
}
