package fabric_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

type talker struct {
	*fabric.Endpoint
	peer *fabric.Peer
}

func openPair(t *testing.T, config fabric.Config) (a, b talker) {
	config.TCPInterface, config.Linger = "lo", time.Millisecond
	for _, side := range []*talker{&a, &b} {
		ep, err := fabric.Open(config)
		require.NoError(t, err)
		t.Cleanup(func() { _ = ep.Close() })
		side.Endpoint = ep
	}
	var err error
	a.peer, err = a.Connect(t.Context(), b.Addr())
	require.NoError(t, err)
	b.peer, err = b.Accept(t.Context())
	require.NoError(t, err)
	return a, b
}

func (x talker) dump(t *testing.T) string {
	var text strings.Builder
	require.NoError(t, x.Dump(&text))
	return text.String()
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, 30*time.Second, time.Millisecond)
}

func TestStatsCountEachMessageOnceAndOutliveThePeer(t *testing.T) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			a, b := openPair(t, fabric.Config{Provider: provider})
			big := make([]byte, 1<<20)
			require.NoError(t, a.peer.Send(t.Context(), 1, make([]byte, 100)))
			send := a.peer.PostSend(2, big)
			eventually(t, func() bool { return b.Stats().Unmatched.Messages == 2 })
			assert.Equal(t, 512+2*100+512, b.peer.Stats().Unmatched.Bytes)

			for tag := range fabric.Tag(2) {
				_, err := b.peer.Recv(t.Context(), 1+tag, make([]byte, len(big)))
				require.NoError(t, err)
			}
			_, err := send.Wait(t.Context())
			require.NoError(t, err)

			sender, receiver := a.Stats(), b.Stats()
			assert.Equal(t, [4]uint64{2, 0, 0, 2}, [4]uint64{sender.MessagesSent, sender.MessagesReceived, receiver.MessagesSent, receiver.MessagesReceived})
			assert.InDelta(t, len(big)+100, sender.BytesSent, 256)
			assert.InDelta(t, len(big)+100, receiver.BytesReceived, 256)
			assert.Zero(t, receiver.Unmatched)
			require.Len(t, sender.Peers, 1)
			assert.Same(t, a.peer, sender.Peers[0].Peer)
			assert.Equal(t, sender.Counts, sender.Peers[0].Counts)
			assert.EqualValues(t, 2, sender.Peers[0].Paths[0].MessagesSent)

			require.NoError(t, a.Close())
			assert.Empty(t, a.Stats().Peers)
			assert.EqualValues(t, 2, a.Stats().MessagesSent)
			assert.EqualValues(t, 2, a.peer.Stats().MessagesSent)
		})
	}
}

func TestAFloodShowsAsACreditStall(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "shm", UnmatchedBudget: 1})
	for range 5000 {
		a.peer.PostSend(9, nil)
	}
	eventually(t, func() bool { return strings.Contains(a.dump(t), "waits for credit: the peer has left too many") })
	assert.Positive(t, a.Stats().CreditStalls)
	assert.Less(t, a.Stats().CreditStalls, uint64(100), "a stall counts once, not once a send")
	assert.Zero(t, b.Stats().CreditStalls)
	assert.Less(t, strings.Count(a.dump(t), "\n"), 10, "like entries share a line")
}

func TestDumpShowsBothSidesOfAMismatch(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "shm"})
	assert.Contains(t, a.dump(t), "nothing is pending")

	a.Space("solver\n").PostSend(a.peer, 7, make([]byte, 1<<20))
	for _, tag := range []fabric.Tag{8, 9, 10, 10, 3} {
		b.Space("solver\n").PostRecv(fabric.Match{From: b.peer, Tag: tag}, make([]byte, 10))
	}
	b.PostRecv(fabric.Match{Tag: 1 << 40, Ignore: 0xff}, nil)
	go func() { _, _ = b.Accept(context.Background()) }()

	want := fmt.Sprintf(`endpoint %[1]v
3 × receive, peer %[2]v, space "solver\n", tags 8 to 10, 30 bytes: waits for a matching message
receive, peer %[2]v, space "solver\n", tag 10, 10 bytes: waits for a matching message
receive, peer %[2]v, space "solver\n", tag 3, 10 bytes: waits for a matching message
receive, any peer, tag 0x10000000000 ignoring 0xff, 0 bytes: waits for a matching message
message, peer %[2]v, space "solver\n", tag 7, 1048576 bytes: waits for a matching receive
accept: waits for a peer to connect
peer %[2]v: messages sent 0, arrived 1, unreceived 1
  shm "memory" to "memory": active
`, b.Addr(), a.Addr())
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, want, b.dump(t)) }, 30*time.Second, time.Millisecond)
	assert.Contains(t, a.dump(t), fmt.Sprintf(`send, peer %v, space "solver\n", tag 7, 1048576 bytes: waits for the peer to receive it`, b.Addr()))
}

func TestDumpIsBounded(t *testing.T) {
	a, _ := openPair(t, fabric.Config{Provider: "shm"})
	for tag := range fabric.Tag(3000) {
		a.PostRecv(fabric.Match{Tag: 2 * tag}, nil)
	}
	assert.True(t, strings.HasSuffix(a.dump(t), "and 2000 more lines\n"))
}

func TestStatsCountAccessesAtBothEndsAndOutliveThePeer(t *testing.T) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			a, b := openPair(t, fabric.Config{Provider: provider})
			buf := make([]byte, 1<<20)
			region, err := b.Register(make([]byte, len(buf)), fabric.RemoteRead|fabric.RemoteWrite|fabric.RemoteAtomic)
			require.NoError(t, err)
			for _, size := range []int{8, len(buf), len(buf)} {
				require.NoError(t, a.peer.Read(t.Context(), region.Key(), 0, buf[:size]))
				require.NoError(t, a.peer.Write(t.Context(), region.Key(), 0, buf[:size]))
			}
			_, err = a.peer.PostWrite(region.Key(), fabric.Segment{Buf: buf[:8]}, fabric.Segment{Offset: 64, Buf: buf[8:16]}).Wait(t.Context())
			require.NoError(t, err)
			_, err = a.peer.FetchAdd(t.Context(), region.Key(), 0, 1)
			require.NoError(t, err)

			want, served := fabric.Accesses{Reads: 3, Writes: 4, Atomics: 1}, b.Stats().Served
			if provider == "tcp" {
				assert.Equal(t, want, served)
			} else { // which has leases
				assert.Positive(t, min(served.Reads, served.Writes, served.Atomics))
			}
			require.NoError(t, a.Close())
			<-b.peer.Done()
			assert.Equal(t, [2]fabric.Accesses{want, want}, [2]fabric.Accesses{a.Stats().Started, a.peer.Stats().Started})
			assert.Equal(t, [2]fabric.Accesses{served, served}, [2]fabric.Accesses{b.Stats().Served, b.peer.Stats().Served})
			assert.Zero(t, a.Stats().Served)
			assert.Zero(t, b.Stats().Started)
		})
	}
}

func TestDumpShowsATCPPathsConnection(t *testing.T) {
	a, _ := openPair(t, fabric.Config{Provider: "tcp"})
	a.peer.PostRecv(1, nil)
	assert.Regexp(t, `tcp "lo" to "lo": active; \S+:\d+ to \S+:\d+, round trip \S+s \(least \S+s\), retransmits \d+\n`, a.dump(t))
}
