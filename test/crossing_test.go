package test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/lab"
)

func TestFirstMessagesCrossBetweenFourRanks(t *testing.T) {
	onMedia(t, func(_ *testing.T, host lab.Host) {
		runShortJobs(200/raceFactor, allToAll, host, host, host, host)
	}, shm, tcp)
}

func TestRanksMayCloseStraightAfterABarrier(t *testing.T) {
	onMedia(t, func(_ *testing.T, host lab.Host) {
		runShortJobs(500/raceFactor, ringThenBarrier, host, host, host, host)
	}, shm, tcp)
}

// A seat is one rank's place in a job.
type seat struct {
	Rank    int
	Tokens  []string
	Release time.Time
}

// runShortJobs has a process on each host play its part on a fresh endpoint,
// again and again. The part must close the endpoint.
func runShortJobs(runs int, part lab.Role[seat, lab.None], hosts ...lab.Host) {
	var ranks []*lab.Process
	for _, host := range hosts {
		ranks = append(ranks, host.Spawn())
	}
	for range runs {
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
