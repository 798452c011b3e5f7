//go:build lab

package test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Each starts an operation from a to b that needs the slow memory.
var slowUses = map[string]func(t *testing.T, slow []byte, a, b *fabric.Endpoint, toB *fabric.Peer) fabric.Request{
	"read from it": func(t *testing.T, slow []byte, _, b *fabric.Endpoint, toB *fabric.Peer) fabric.Request {
		return toB.PostRead(keyOf(t, b, slow), fabric.Segment{Buf: make([]byte, len(slow))})
	},
	"write to it": func(t *testing.T, slow []byte, _, b *fabric.Endpoint, toB *fabric.Peer) fabric.Request {
		return toB.PostWrite(keyOf(t, b, slow), fabric.Segment{Buf: make([]byte, len(slow))})
	},
	"read into it": func(t *testing.T, slow []byte, _, b *fabric.Endpoint, toB *fabric.Peer) fabric.Request {
		return toB.PostRead(keyOf(t, b, make([]byte, len(slow))), fabric.Segment{Buf: slow})
	},
	"write from it": func(t *testing.T, slow []byte, _, b *fabric.Endpoint, toB *fabric.Peer) fabric.Request {
		return toB.PostWrite(keyOf(t, b, make([]byte, len(slow))), fabric.Segment{Buf: slow})
	},
	"send it": func(_ *testing.T, slow []byte, _, b *fabric.Endpoint, toB *fabric.Peer) fabric.Request {
		toB.PostSend(0, slow)
		return b.PostRecv(fabric.Match{}, make([]byte, len(slow)))
	},
	"receive into it": func(_ *testing.T, slow []byte, _, b *fabric.Endpoint, toB *fabric.Peer) fabric.Request {
		toB.PostSend(0, make([]byte, len(slow)))
		return b.PostRecv(fabric.Match{}, slow)
	},
}

func keyOf(t *testing.T, e *fabric.Endpoint, memory []byte) fabric.Key {
	region, err := e.Register(memory, fabric.RemoteRead|fabric.RemoteWrite)
	require.NoError(t, err)
	return region.Key()
}

// The page comes only after the other reads have ended, so any that waits for it fails.
func TestAnOperationThatWaitsForAPageHoldsUpNoOtherPeer(t *testing.T) {
	for _, provider := range []string{"shm", "tcp"} {
		for name, use := range slowUses {
			for _, size := range []int{64, 128 * kib, 4 * mib} {
				if size == 64 && (name == "send it" || name == "receive into it") {
					continue // a small message is copied under the lock
				}
				t.Run(fmt.Sprint(provider, "/", name, "/", size), func(t *testing.T) {
					ends, peers := connectedTrio(t, provider)
					slow, err := unix.Mmap(-1, 0, 4*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
					require.NoError(t, err)
					faults, err := lab.TrapFaults(slow, unix.O_NONBLOCK)
					require.NoError(t, err)
					defer faults.Close()
					defer time.AfterFunc(lab.Patience, func() { faults.Close() }).Stop()

					ended := make(chan error, 1)
					go func() {
						_, err := use(t, slow[:size], ends[0], ends[1], peers[1]).Wait(t.Context())
						ended <- err
					}()
					_, err = faults.Read(make([]byte, 32))
					require.NoError(t, err, "the fault did not fire")
					for i, e := range ends[:2] {
						readFrom(t, e, peers[2+i])
					}
					runtime.GC()
					require.Empty(t, ended)

					require.NoError(t, faults.Close())
					assert.NoError(t, <-ended)
				})
			}
		}
	}
}

// connectedTrio returns three endpoints, the first's peer for the second at index 1, and then the
// third's for the other two.
func connectedTrio(t *testing.T, provider string) (ends [3]*fabric.Endpoint, peers [4]*fabric.Peer) {
	var err error
	for i := range ends {
		ends[i], err = fabric.Open(fabric.Config{Provider: provider, TCPInterface: "lo"})
		require.NoError(t, err)
		t.Cleanup(func() { ends[i].Close() })
	}
	for i, pair := range [][2]int{{0, 1}, {2, 0}, {2, 1}} {
		peers[1+i], err = ends[pair[0]].Connect(t.Context(), ends[pair[1]].Addr())
		require.NoError(t, err)
	}
	return ends, peers
}

func readFrom(t *testing.T, owner *fabric.Endpoint, peer *fabric.Peer) {
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience/2)
	defer cancel()
	for _, size := range []int{64, mib} {
		want, got := lab.Payload(1, size), make([]byte, size)
		require.NoError(t, peer.Read(ctx, keyOf(t, owner, bytes.Clone(want)), 0, got))
		assert.True(t, bytes.Equal(want, got))
	}
}
