//go:build soak

package soak

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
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
