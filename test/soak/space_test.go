//go:build soak

package soak

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// playClosedSpace has a rank close a space while a client is sending in it. No send may
// hang, and the rank must keep neither messages nor credit.
func (s *injector) playClosedSpace() {
	r, client := s.anyRank(), s.startClient()
	forRank, forClient := s.parts(r.Process, client)
	receiving := receiveAndClose.Start(r.Process, forRank)
	receiving.AwaitStep()
	s.await(sendPastClose.Start(client, forClient), receiving)
	s.closeClient(client)
}

func (p part) openSpace() fabric.Space { return self.endpoint.OpenSpace(fmt.Sprint(p.Seed)) }

// spaceSizes returns the messages that are sent, and how many of them are received.
func (p part) spaceSizes() (sizes []int, received int) {
	sizes = p.sizes(100, largeSize)
	return sizes, int(p.Seed % uint64(len(sizes)))
}

var receiveAndClose = newSide("receive and close a space", func(s side) error {
	space := s.openSpace()
	s.step()
	sizes, received := s.spaceSizes()
	buf := make([]byte, largeSize)
	for tag, size := range sizes[:received] {
		status, err := space.Recv(s.ctx, s.match(tag), buf)
		if err == nil {
			err = lab.CheckPayload(buf[:status.Len], tag, size)
		}
		if err != nil {
			return err
		}
	}
	waiting := space.PostRecv(s.match(markTag), nil)
	if err := space.Close(); err != nil {
		return err
	}
	_, err := waiting.Wait(s.ctx)
	if err := errors.Join(expect(err, fabric.ErrClosed, "a receive in a closed space"), s.receive(s.ctx, markTag, 0)); err != nil {
		return err
	}
	if kept := s.peer.Stats().Unmatched; kept != (fabric.Backlog{}) {
		return fmt.Errorf("a closed space keeps %+v", kept)
	}
	return nil
})

var sendPastClose = newSide("send past a space's close", func(s side) error {
	space := s.openSpace()
	defer space.Close()
	sizes, received := s.spaceSizes()
	sizes = append(sizes, largeSize)
	// Kept, the empty messages would cost more than the budget, and block the mark.
	sizes = append(sizes, make([]int, unmatchedBudget/512)...)
	for tag, size := range sizes {
		err := space.Send(s.ctx, s.peer, fabric.Tag(tag), lab.Payload(tag, size))
		var want error
		// A small message is refused only if it had to be announced.
		if tag >= received && (size == largeSize || err != nil) {
			want = fabric.ErrPeerClosed
		}
		if err := expect(err, want, "a send"); err != nil {
			return fmt.Errorf("message %d, of %d bytes, in a space that closes after %d: %w", tag, size, received, err)
		}
	}
	return s.send(markTag, 0)
})
