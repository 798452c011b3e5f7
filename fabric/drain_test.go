package fabric_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

// answerCalls replies to each message with its bytes and the server's generation, and counts them.
func answerCalls(server *fabric.Endpoint, generation uint64, served *atomic.Int64) {
	for ctx := context.Background(); ; served.Add(1) {
		buf := make([]byte, 200<<10)
		status, err := server.Recv(ctx, fabric.Match{}, buf)
		if err != nil {
			return
		}
		go status.From.PostSendv(fabric.Envelope{Data: generation}, buf[:status.Len]).Wait(ctx) //nolint:errcheck // the client checks
	}
}

// callUntil makes calls to whichever server has the port, and connects afresh for each if it is brief.
func callUntil(ctx context.Context, stop *atomic.Bool, client *fabric.Endpoint, addr fabric.Addr, brief bool) error {
	var peer *fabric.Peer
	for n, latest := 0, uint64(0); !stop.Load(); n++ {
		var err error
		if peer == nil {
			if peer, err = client.Connect(ctx, addr); err != nil {
				return err
			}
		}
		buf := make([]byte, []int{8, 200 << 10}[n%2])
		if err := peer.Send(ctx, 0, buf); err != nil {
			return err
		}
		status, err := peer.Recv(ctx, 0, buf)
		if err != nil || status.Len != len(buf) || status.Data < latest {
			return fmt.Errorf("after server %d, the reply was %+v: %w", latest, status, err)
		}
		latest = status.Data
		select {
		case <-peer.Draining():
		default:
			if !brief {
				continue
			}
		}
		if err := peer.Close(); err != nil {
			return err
		}
		peer = nil
	}
	return client.Close()
}

func TestNoCallFailsWhileServersAreReplaced(t *testing.T) {
	for _, provider := range []string{"shm,tcp", "tcp"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		at, addr := freeHostPort(t)
		var stop atomic.Bool
		var clients sync.WaitGroup
		var old *fabric.Endpoint
		for generation := range uint64(10) {
			if old != nil {
				ended, end := context.WithCancel(ctx)
				end()
				_ = old.Drain(ended) // it frees the port, and does not wait
			}
			server, served := openOnLoopback(t, fabric.Config{Provider: provider, Listen: at, Key: "k"}), new(atomic.Int64)
			go answerCalls(server, generation, served)
			for i := 0; old == nil && i < 8; i++ {
				client := openOnLoopback(t, fabric.Config{Provider: provider, Key: "k"})
				clients.Go(func() {
					if !assert.NoError(t, callUntil(ctx, &stop, client, addr, i%2 == 0)) {
						cancel()
					}
				})
			}
			if old != nil {
				require.NoError(t, old.Drain(ctx))
				require.NoError(t, old.Close())
			}
			require.Eventually(t, func() bool { return served.Load() >= 100 }, time.Minute, time.Millisecond)
			old = server
		}
		stop.Store(true)
		clients.Wait()
	}
}

func TestAConnectThatIsMadeAgainCountsAsOneFailure(t *testing.T) {
	_, addr := freeHostPort(t)
	client := openOnLoopback(t, fabric.Config{Key: "k"})
	_, err := client.Connect(t.Context(), addr)
	require.ErrorIs(t, err, fabric.ErrPeerLost)
	assert.EqualValues(t, 1, client.Stats().Failures.PeerLost)
}
