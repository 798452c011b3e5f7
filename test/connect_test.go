package test

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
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

// A meeting is where a client finds servers, one at a time, at a well-known address.
type meeting struct {
	clients, servers lab.Host
	address          string
	carrier          string // the provider that should carry their messages
}

// atAPort runs a check on each medium of this host.
func atAPort(t *testing.T, check func(*testing.T, meeting)) {
	t.Parallel()
	for _, m := range []medium{shmByPort, tcp} {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			host, address := m.host(t).With(sharedKey), reservePort(t, loopback4)
			check(t, meeting{host, host.With("WEFT_LISTEN=" + address), address, m.name})
		})
	}
}

// converse checks a conversation, and which provider carried it.
func (m meeting) converse(t *testing.T, client, server *lab.Process) {
	t.Helper()
	converse(client, server)
	assert.Equal(t, []string{m.carrier}, carriers(client, server))
}

func TestAClientMayStartBeforeItsServer(t *testing.T) { atAPort(t, checkEarlyClient) }

func checkEarlyClient(t *testing.T, m meeting) {
	client, start := m.clients.Start(), time.Now()
	before := holdingsOf(client)
	for range 30 {
		err := client.ConnectAt(m.address, nil)
		require.ErrorIs(t, err, fabric.ErrPeerLost)
		require.ErrorContains(t, err, "refused")
	}
	awaitHoldings(t, client, before)

	trying := keepTrying.Start(client, m.address)
	trying.AwaitStep()
	time.Sleep(fullOr(3*time.Second, 0) - time.Since(start))
	server := m.servers.Start()
	assert.Equal(t, shortName(t, server), trying.Wait())
	m.converse(t, client, server)
	closeAll(t, client, server)
}

// keepTrying steps when it is first refused, and names the peer that it reaches at last.
var keepTrying = lab.NewRole("keep trying", func(ctx context.Context, r *lab.Rank, address string) (string, error) {
	addr, err := fabric.ParseAddr(address)
	if err != nil {
		return "", err
	}
	for step := sync.OnceFunc(r.Step); ; time.Sleep(10 * time.Millisecond) {
		peer, err := r.Endpoint().Connect(ctx, addr)
		if err == nil {
			return peer.String(), nil
		} else if !errors.Is(err, fabric.ErrPeerLost) {
			return "", err
		}
		step()
	}
})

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
