package test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestFirstMessagesCrossBetweenFourRanks(t *testing.T) {
	onMedia(t, between(checkCrossings), shm, tcp)
}

func checkCrossings(t *testing.T, first, second lab.Host) {
	ranks, crossed := spawnAll(first, second, first, second), false
	for run := 0; run < 200/raceFactor || !crossed && run < 2000; run++ {
		runShortJob(ranks, allToAll)
		crossed = crossed || dialled(t, ranks[0], ranks[1]) && dialled(t, ranks[1], ranks[0])
	}
	assert.True(t, crossed, "no dials crossed")
}

func dialled(t *testing.T, from, to *lab.Process) bool {
	return len(from.Logged("msg=dialling", shortName(t, to))) > 0
}

func TestRanksMayCloseStraightAfterABarrier(t *testing.T) {
	onMedia(t, between(checkHastyCloses), shm, tcp)
}

func checkHastyCloses(_ *testing.T, first, second lab.Host) {
	ranks := spawnAll(first, second, first, second)
	for range 500 / raceFactor {
		runShortJob(ranks, ringThenBarrier)
	}
}

// A seat is one rank's place in a job.
type seat struct {
	Rank    int
	Tokens  []string
	Release time.Time
}

func spawnAll(hosts ...lab.Host) (processes []*lab.Process) {
	for _, host := range hosts {
		processes = append(processes, host.Spawn())
	}
	return processes
}

// runShortJob has each rank play a part on a fresh endpoint, which the part must close.
func runShortJob(ranks []*lab.Process, part lab.Role[seat, lab.None]) {
	var tokens []string
	for _, rank := range ranks {
		rank.Open()
		tokens = append(tokens, rank.Token)
	}
	release := time.Now().Add(500 * time.Microsecond)
	var calls []*lab.Call[lab.None]
	for i, rank := range ranks {
		calls = append(calls, part.Start(rank, seat{i, tokens, release}))
	}
	for _, call := range calls {
		call.Wait()
	}
}

// peers returns every rank, starting with this one, once all are released.
func (s seat) peers(r *lab.Rank) (peers []*fabric.Peer) {
	for i := range s.Tokens {
		peers = append(peers, r.Peer(s.Tokens[(s.Rank+i)%len(s.Tokens)]))
	}
	time.Sleep(time.Until(s.Release))
	return peers
}

var allToAll = lab.NewTask("send to all", func(ctx context.Context, r *lab.Rank, s seat) error {
	sizes := []int{8, 80 * kib, 0, kib}
	others := s.peers(r)[1:]
	var sends []fabric.Request
	for n, size := range sizes {
		for _, peer := range others {
			sends = append(sends, peer.PostSend(0, lab.Payload(10*s.Rank+n, size)))
		}
	}
	for i, peer := range others {
		sender := (s.Rank + 1 + i) % len(s.Tokens)
		for n, size := range sizes {
			if err := expect(ctx, peer, 0, 10*sender+n, size); err != nil {
				return err
			}
		}
	}
	for _, send := range sends {
		if _, err := send.Wait(ctx); err != nil {
			return err
		}
	}
	if status, found := r.Endpoint().Peek(fabric.Match{Ignore: fabric.AnyTag}); found {
		return fmt.Errorf("a message came twice: %+v", status)
	}
	return r.Endpoint().Close()
})

// ringThenBarrier closes as soon as it leaves a dissemination barrier, when its
// last message may still be on its way to a rank that is inside.
var ringThenBarrier = lab.NewTask("ring, barrier, close", func(ctx context.Context, r *lab.Rank, s seat) error {
	peers := s.peers(r)
	shift := func(distance int, tag fabric.Tag, size int) error {
		if err := peers[distance].Send(ctx, tag, lab.Payload(distance, size)); err != nil {
			return err
		}
		return expect(ctx, peers[len(peers)-distance], tag, distance, size)
	}
	const data, barrier = 0, 1
	err := shift(1, data, kib)
	for distance := 1; distance < len(peers) && err == nil; distance *= 2 {
		err = shift(distance, barrier, 0)
	}
	if err != nil {
		return err
	}
	return r.Endpoint().Close()
})

// expect receives a message, which must be lab.Payload(n, size).
func expect(ctx context.Context, from *fabric.Peer, tag fabric.Tag, n, size int) error {
	buf := make([]byte, size)
	status, err := from.Recv(ctx, tag, buf)
	if err != nil {
		return err
	}
	return lab.CheckPayload(buf[:status.Len], n, size)
}
