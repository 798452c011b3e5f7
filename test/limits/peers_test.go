//go:build lab

package limits

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	maxPeers      = 1 << 16
	maxHandshakes = 4096

	// Nothing here may be left to a timer.
	noTimeout = "WEFT_PEER_TIMEOUT=1h"
)

func TestPeers(t *testing.T) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			env := []string{"FI_PROVIDER=" + provider, noTimeout}
			full, late := startCapped(t, 384*mib, env...), startCapped(t, 64*mib, env...)
			fillWithPeers.Run(full, lab.None{})
			assert.ErrorContains(t, full.Connect(late), "limit reached: the endpoint has 65536 peers: close some")
			assert.ErrorContains(t, late.Connect(full), "limit reached: it has as many peers as an endpoint may: close some there")

			closePeer.Run(full, madeUpToken(0))
			require.NoError(t, late.Connect(full))
			exchange(late, full)
			require.NoError(t, full.Close())
		})
	}
}

// madeUpToken has no rails, so that nothing can be dialled.
func madeUpToken(number uint64) string {
	card := address.Address{ID: [16]byte{1}}
	binary.LittleEndian.PutUint64(card.ID[1:], number)
	return card.Token()
}

var fillWithPeers = lab.NewTask("fill with peers", func(_ context.Context, r *lab.Rank, _ lab.None) error {
	for number := range uint64(4 * maxPeers) {
		addr, err := fabric.ParseAddr(madeUpToken(number))
		if err != nil {
			return err
		}
		_, err = r.Endpoint().Peer(addr)
		if number >= maxPeers {
			err = isRefusal(err, "65536 peers")
		}
		if err != nil {
			return fmt.Errorf("peer %d: %w", number, err)
		}
	}
	return nil
})

var closePeer = lab.NewTask("close a peer", func(_ context.Context, r *lab.Rank, token string) error {
	return r.Peer(token).Close()
})

func TestPendingHandshakes(t *testing.T) {
	const extra = 1000
	server := startCapped(t, 128*mib, "FI_PROVIDER=tcp", noTimeout)
	at := loopbackPort(t, server.Token)
	silent := make([]net.Conn, maxHandshakes+extra)
	for i := range silent {
		conn, err := net.Dial("tcp", at)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, conn.Close()) })
		silent[i] = conn
	}
	dropped := func(conn net.Conn, wait time.Duration) bool {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(wait)))
		_, err := io.Copy(io.Discard, conn)
		return !errors.Is(err, os.ErrDeadlineExceeded)
	}
	for i, conn := range silent[:extra] {
		require.True(t, dropped(conn, lab.Patience), "connection %d is among the oldest", i)
	}
	require.False(t, dropped(silent[extra], 100*time.Millisecond), "it is within the limit")
	exchange(startCapped(t, 64*mib), server)
}

// loopbackPort reads the port from the address of an endpoint's tcp rail, which starts with it.
func loopbackPort(t *testing.T, token string) string {
	target, err := address.Parse(token)
	require.NoError(t, err)
	return fmt.Sprint("127.0.0.1:", binary.BigEndian.Uint16([]byte(target.Address.Rails[0].Addr)))
}

func TestUnmatchedBytes(t *testing.T) {
	receiver := startCapped(t, 64*mib, "WEFT_UNMATCHED_BUDGET=16M")
	for range 3 {
		flooder := startCapped(t, 64*mib)
		lab.StartSending(flooder, receiver, lab.Workload{Sizes: []int{16 << 10}, Count: 1 << 20, Window: 64})
	}
	lab.Await(t, "every flooder is made to wait", func() bool {
		return len(receiver.Logged("sends now wait", "raise WEFT_UNMATCHED_BUDGET")) == 3
	})
	exchange(startCapped(t, 64*mib), receiver)
}

func TestLongAddresses(t *testing.T) {
	p := startCapped(t, 128*mib)
	for _, start := range []string{"", p.Token, "host:"} {
		err := parseLong.Start(p, start).Err()
		require.ErrorContains(t, err, "8192")
		assert.Less(t, len(err.Error()), 300, "the error does not repeat it")
	}
}

var parseLong = lab.NewTask("parse a long address", func(_ context.Context, _ *lab.Rank, start string) error {
	_, err := fabric.ParseAddr(start + strings.Repeat("1", 16*mib))
	return err
})
