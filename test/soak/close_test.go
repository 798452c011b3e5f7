//go:build soak

package soak

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/lab"
)

// unawaitedSizes fit a peer's own credit together, so that none waits for its receive.
func (p part) unawaitedSizes() []int { return p.sizes(40, 2<<10) }

// sendUnawaited sends, and posts a receive, with nobody waiting for any request.
var sendUnawaited = newSide("send unawaited", func(s side) error {
	if s.Seed%2 == 0 {
		s.space().PostRecv(s.match(markTag), nil)
	}
	for tag, size := range s.unawaitedSizes() {
		s.space().PostSend(s.peer, fabric.Tag(tag), lab.Payload(tag, size))
	}
	return nil
})

// playCloseDelivers has a client close while its rank is stopped for a moment. Close must
// succeed, and the rank must then hold every message although the client is dead.
func (s *injector) playCloseDelivers() {
	r, client := s.anyRank(), s.startClient()
	forRank, forClient := s.parts(r.Process, client)
	if s.random.IntN(2) == 0 {
		s.connect(r.Process, client)
	}
	r.Stop()
	s.await(sendUnawaited.Start(client, forClient))
	closing := closeEndpoint.Start(client, lab.None{})
	time.Sleep(time.Duration(anySize(s.random, 300)) * time.Millisecond)
	r.Resume()
	s.await(closing)
	client.Kill()
	s.await(receiveUnawaited.Start(r.Process, forRank))
}

var receiveUnawaited = newSide("receive unawaited", func(s side) error {
	for tag, size := range s.unawaitedSizes() {
		if err := s.receive(s.ctx, tag, size); err != nil {
			return fmt.Errorf("message %d, which Close said was delivered: %w", tag, err)
		}
	}
	return nil
})

var reportedLoss = regexp.MustCompile(`up to (\d+) message`)

// playCloseReports kills a stopped receiver, before its sender's Close or during it.
// No message has arrived, and Close is the only call that can say so.
func (s *injector) playCloseReports() {
	sender, receiver := s.startClient(), s.startClient()
	s.connect(sender, receiver)
	forSender, _ := s.parts(sender, receiver)
	receiver.Stop()
	s.await(sendUnawaited.Start(sender, forSender))
	delay := time.Duration(anySize(s.random, 300)) * time.Millisecond
	if s.random.IntN(2) == 0 {
		receiver.Kill()
		time.Sleep(delay)
		delay = 0
	}
	closing := closeEndpoint.Start(sender, lab.None{})
	time.Sleep(delay)
	receiver.Kill()

	err, reported, lost := closing.Err(), 0, len(forSender.unawaitedSizes())
	if match := reportedLoss.FindStringSubmatch(fmt.Sprint(err)); match != nil {
		reported, _ = strconv.Atoi(match[1]) // it is all digits
	}
	if reported < lost {
		s.fail(fmt.Sprintf("%d messages were lost, and Close gave: %v", lost, err))
	}
	sender.Exit()
}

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
