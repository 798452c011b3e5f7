package test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// departures are the ways for a process to leave.
var departures = []func(*lab.Process){
	func(p *lab.Process) { _ = p.Close() }, // it may well report sends that it had to abandon
	(*lab.Process).Exit,
	(*lab.Process).Kill,
}

func TestPeersLeaveAtRandomWhileOthersCarryOn(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		dice, files := newDice(t), t.TempDir()
		host = host.With("TMPDIR="+files, "XDG_RUNTIME_DIR="+files)
		a, b := host.Spawn(), host.Spawn()
		unopened := holdingsOf(a)
		a.Open()
		b.Open()
		require.NoError(t, a.Connect(b))
		converse(a, b)
		paired := holdingsOf(a)

		staying := startDuplex(a, b, mixed)
		for round := range 9 {
			leaver := host.Start()
			visits := []duplex{startDuplex(a, leaver, mixed), startDuplex(b, leaver, mixed)}
			if dice.IntN(3) > 0 { // otherwise it may leave in mid-handshake
				visits[0].advance(1)
			}
			dice.dawdle(10 * time.Millisecond)
			departures[round%len(departures)](leaver)
			for _, visit := range visits {
				requireDeparted(t, visit.out.SendErr())
				requireDeparted(t, visit.back.ReceiveErr())
			}
			staying.advance(1)
			leaver.Kill()
		}
		staying.finish()

		awaitHoldings(t, a, paired)
		closeAll(t, a, b)
		awaitHoldings(t, a, unopened)
		awaitHoldings(t, b, unopened)
		left, err := os.ReadDir(files)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func requireDeparted(t *testing.T, err error) {
	t.Helper()
	require.True(t, errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrPeerClosed), "got %v", err)
}

func TestKillingAPeerEndsEachOfItsOperationsOnce(t *testing.T) {
	onMedia(t, between(checkKilledPeer))
}

func checkKilledPeer(t *testing.T, first, second lab.Host) {
	a, victim := connected(t, first, second)
	bystander := second.Start()
	underWay, unrelated := startDuplex(a, victim, mixed), startDuplex(a, bystander, mixed)
	underWay.advance(mib)
	stranded := strandOperations.Start(a, victim.Token)
	stranded.AwaitStep()

	victim.Kill()
	killed := time.Now()
	failures := stranded.Wait()
	assert.Less(t, time.Since(killed), time.Second+grace)
	for _, failure := range failures {
		require.Contains(t, failure, shortName(t, victim))
	}
	assert.ErrorIs(t, underWay.out.SendErr(), fabric.ErrPeerLost)
	assert.ErrorIs(t, underWay.back.ReceiveErr(), fabric.ErrPeerLost)
	assert.ErrorIs(t, sendUnanswered.Start(a, victim.Token).Err(), fabric.ErrPeerLost, "a later operation")

	unrelated.advance(mib)
	unrelated.finish()
}

// strandOperations posts 1,000 operations that the peer never matches, and
// steps. Each must then fail exactly once with ErrPeerLost; it returns the texts.
var strandOperations = lab.NewRole("strand operations", func(ctx context.Context, r *lab.Rank, token string) ([]string, error) {
	const count = 1000
	peer := r.Peer(token)
	var queue fabric.Queue
	for id := range count {
		var request fabric.Request
		switch tag := fabric.Tag(id); id % 3 {
		case 0:
			request = peer.PostRecv(tag, make([]byte, kib))
		case 1:
			request = peer.PostSend(tag, lab.Payload(id, mib))
		default:
			request = peer.PostSendSync(tag, lab.Payload(id, 8))
		}
		request.Notify(&queue, uint64(id))
	}
	r.Step()

	failures := make([]string, count)
	batch := make([]fabric.Completion, 64)
	for ended := 0; ended < count; {
		n, err := queue.Wait(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, c := range batch[:n] {
			if failures[c.ID] != "" || !errors.Is(c.Err, fabric.ErrPeerLost) {
				return nil, fmt.Errorf("operation %d gave %q after %q", c.ID, fmt.Sprint(c.Err), failures[c.ID])
			}
			failures[c.ID] = c.Err.Error()
		}
		ended += n
	}
	briefly, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	if n, _ := queue.Wait(briefly, batch); n > 0 {
		return nil, fmt.Errorf("operation %d ended twice", batch[0].ID)
	}
	return failures, nil
})
