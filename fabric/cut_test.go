package fabric_test

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
)

// hangUp shuts down this process's connections to a port on loopback, and counts them.
func hangUp(port uint16) (cut int) {
	for fd := range 256 {
		name, _ := unix.Getpeername(fd)
		if to, ok := name.(*unix.SockaddrInet4); ok && to.Port == int(port) && unix.Shutdown(fd, unix.SHUT_RDWR) == nil {
			cut++
		}
	}
	return cut
}

func TestAHangUpAtAnyStepOfAHandshakeLosesNoPeer(t *testing.T) {
	at, _ := freeHostPort(t)
	server := openOnLoopback(t, fabric.Config{Provider: "tcp", Listen: at, Key: "k"})
	random, cuts := rand.New(rand.NewPCG(1, 1)), 0
	for range 150 {
		client, delay := openOnLoopback(t, fabric.Config{Provider: "tcp"}), time.Duration(random.IntN(1500))*time.Microsecond
		peer, err := client.Peer(server.Addr())
		require.NoError(t, err)
		receive, send := server.PostRecv(fabric.Match{}, nil), peer.PostSendSync(0, nil)
		for start := time.Now(); time.Since(start) < delay; {
			send.Done()
		}
		cuts += hangUp(netip.MustParseAddrPort(at).Port())
		_, err = send.Wait(t.Context())
		require.NoError(t, err)
		_, err = receive.Wait(t.Context())
		require.NoError(t, err)
		require.NoError(t, client.Close())
	}
	require.Positive(t, cuts, "the fault did not fire")
}
