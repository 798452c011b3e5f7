//go:build soak

package soak

import (
	"context"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Together the visits offer more than a rank's budget and what ended peers may add to it.
const visits, leftPerVisit, leftoverSize = 300, 40, 4 << 10

// playLeftovers has a client connect again and again, and leave messages each time. A new
// client must still be served, and every message that Close did not report must be there.
func (s *injector) playLeftovers() {
	r := s.anyRank()
	for r.permanent() { // its pools would fill, which would pass for growth
		r = s.anyRank()
	}
	client := s.startClient("WEFT_LINGER=1ms")
	_, forClient := s.parts(r.Process, client)
	delivered := leaveMessages.Run(client, forClient)
	client.Exit()
	if len(delivered) == 0 {
		s.fail("no visit delivered its messages")
	}

	newcomer := s.startClient()
	s.connect(r.Process, newcomer)
	s.closeClient(newcomer)
	counts := receiveLeftovers.Run(r.Process, forClient)
	for _, visit := range delivered {
		if counts[visit] != leftPerVisit {
			s.fail(fmt.Sprintf("%v holds %d of the %d messages that Close said visit %d had delivered", r, counts[visit], leftPerVisit, visit))
		}
	}
}

// leaveMessages returns the visits whose Close succeeded.
var leaveMessages = lab.NewRole("soak: leave messages", func(ctx context.Context, _ *lab.Rank, p part) (delivered []int, _ error) {
	addr, err := fabric.ParseAddr(p.Peer)
	if err != nil {
		return nil, err
	}
	// A faulty link can slow each visit, and the soak should not spend long here.
	for visit, start := 0, time.Now(); visit < visits && time.Since(start) < 10*time.Second; visit++ {
		peer, err := self.endpoint.Connect(ctx, addr)
		if err != nil {
			return nil, fmt.Errorf("visit %d: %w", visit, err)
		}
		for range leftPerVisit {
			p.space().PostSend(peer, fabric.Tag(visit), lab.Payload(visit, leftoverSize))
		}
		if err := peer.Close(); err == nil {
			delivered = append(delivered, visit)
		}
	}
	return delivered, nil
})

// receiveLeftovers returns how many messages each visit left.
var receiveLeftovers = lab.NewRole("soak: receive leftovers", func(ctx context.Context, _ *lab.Rank, p part) (counts [visits]int, _ error) {
	anything, buf := fabric.Match{Ignore: fabric.AnyTag}, make([]byte, leftoverSize)
	for {
		if _, waiting := p.space().Peek(anything); !waiting {
			return counts, nil
		}
		status, err := p.space().Recv(ctx, anything, buf)
		if err == nil {
			err = lab.CheckPayload(buf[:status.Len], int(status.Tag), leftoverSize)
		}
		if err != nil {
			return counts, err
		}
		counts[status.Tag]++
		self.counts[leftovers].Add(1)
	}
})
