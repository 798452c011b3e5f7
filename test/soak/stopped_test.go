//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	// deadlineGrace is far longer than a busy machine keeps a process waiting. The peer
	// stays stopped for longer still, so a call that needs it cannot pass.
	deadlineGrace = 5 * time.Second

	largeSize = 300 << 10 // announced on every provider
)

// playDeadlines has a rank start many operations, with short deadlines, on a stopped client.
func (s *injector) playDeadlines() {
	r, client := s.anyRank(), s.startClient()
	forRank, forClient := s.parts(r.Process, client)
	sending := announceMany.Start(client, forClient)
	s.await(awaitMark.Start(r.Process, forRank))
	client.Stop()
	receiving := receiveByDeadline.Start(r.Process, forRank)
	receiving.AwaitStep()
	client.Resume()
	s.await(receiving, sending)
	s.closeClient(client)
}

func (p part) announced() int { return 1 + p.random().IntN(100) }

var announceMany = newSide("announce many", func(s side) error {
	requests := make([]fabric.Request, s.announced())
	for tag := range requests {
		requests[tag] = s.space().PostSend(s.peer, fabric.Tag(tag), lab.Payload(tag, largeSize))
	}
	err := s.send(markTag, 0)
	for _, request := range requests {
		_, failed := request.Wait(s.ctx)
		err = errors.Join(err, failed)
	}
	return err
})

var awaitMark = newSide("await the mark", func(s side) error { return s.receive(s.ctx, markTag, 0) })

// receiveByDeadline steps once every deadline has held, and then receives what was cancelled.
var receiveByDeadline = newSide("receive by a deadline", func(s side) error {
	cancelled, err := s.tryByDeadline()
	s.step()
	for _, tag := range cancelled {
		err = errors.Join(err, s.receive(s.ctx, tag, largeSize))
	}
	return err
})

// tryByDeadline returns the tags whose receives were cancelled. The others were copied
// directly, which needs nothing of the sender.
func (s side) tryByDeadline() (cancelled []int, _ error) {
	ctx, cancel := context.WithTimeout(s.ctx, time.Duration(anySize(s.random(), 100))*time.Millisecond)
	defer cancel()
	type outcome struct {
		tag int
		err error
	}
	const sendTag = markTag + 1
	count := s.announced() + 1
	outcomes := make(chan outcome, count)
	for tag := range count - 1 {
		go func() { outcomes <- outcome{tag, s.receive(ctx, tag, largeSize)} }()
	}
	go func() { outcomes <- outcome{sendTag, s.space().Send(ctx, s.peer, sendTag, lab.Payload(0, largeSize))} }()

	overdue := time.After(deadlineGrace)
	for left := count; left > 0; left-- {
		select {
		case o := <-outcomes:
			switch {
			case o.tag == sendTag:
				if err := expect(o.err, context.DeadlineExceeded, "a large send to a stopped peer"); err != nil {
					return nil, err
				}
			case errors.Is(o.err, context.DeadlineExceeded):
				self.counts[cancelledWhileStopped].Add(1)
				cancelled = append(cancelled, o.tag)
			case o.err != nil:
				return nil, o.err
			}
		case <-overdue:
			return nil, fmt.Errorf("%d of %d calls outlast their deadline while the peer is stopped", left, count)
		}
	}
	return cancelled, nil
}

// playLongStop stops a rank for longer than the peer timeout. Meanwhile a client makes
// first contact and, half of the time, the other ranks have to dial it again.
func (s *injector) playLongStop() {
	r, client := s.anyRank(), s.startClient()
	forRank, forClient := s.parts(r.Process, client)
	r.Stop()
	first := exchangeMarks.Start(client, forClient)
	if s.random.IntN(2) == 0 {
		for rail := range *railCount {
			s.reset(link{r.host(), rail})
		}
	}
	time.Sleep(peerTimeout + 2*time.Second)
	for _, other := range s.ranks {
		if other != r {
			s.await(checkDeadlines.Start(other.Process, lab.None{}))
		}
	}
	r.Resume()
	s.await(first, exchangeMarks.Start(r.Process, forRank))
	s.closeClient(client)
	s.check()
}

var checkDeadlines = lab.NewTask("soak: check deadlines", func(context.Context, *lab.Rank, lab.None) (err error) {
	for _, c := range conversations() {
		err = errors.Join(err, c.overdue())
	}
	return err
})
