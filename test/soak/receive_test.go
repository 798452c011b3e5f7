//go:build soak

package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
)

// receive receives one burst, and checks it.
func (l *stream) receive() error {
	if l.ways.IntN(4) == 0 {
		self.pacer.pause() // so that messages also come before their receives
	}
	if err := l.receiveAll(l.plan()); err != nil {
		return err
	}

	// Whatever comes next is taken, so that a repeated message cannot go unseen.
	cancellable, planned := l.planCancellable()
	status, err := self.endpoint.Recv(forever, l.anyTag(), l.memory)
	arrived := err == nil && planned && status.Tag == l.tag|cancellablePart
	if arrived {
		if err := l.check(cancellable, l.tag|cancellablePart, status); err != nil {
			return err
		}
		status, err = self.endpoint.Recv(forever, l.anyTag(), l.memory)
	}
	switch trailer := l.memory[0]; {
	case err != nil:
		return err
	case status.Tag != l.tag|trailerPart || status.Len != 1:
		return fmt.Errorf("received %+v in place of the trailer of burst %d", status, l.tag)
	case trailer&cancellableWasSent != 0 && !arrived:
		return fmt.Errorf("payload %d was sent before its deadline, and never came", cancellable.number)
	case trailer&lastBurst != 0:
		return errFinished
	}
	return nil
}

func (l *stream) anyTag() fabric.Match {
	return fabric.Match{From: l.peer, Tag: l.tag, Ignore: anyInStream}
}

func (l *stream) receiveAll(burst []message) error {
	check := func(m message, status fabric.Status) error { return l.check(m, l.tag, status) }
	switch l.ways.IntN(4) {
	case 0:
		return l.complete(burst, func(m message) fabric.Request { return l.peer.PostRecv(l.tag, m.buf) }, check)
	case 1:
		return l.complete(burst, func(m message) fabric.Request { return self.endpoint.PostRecv(l.anyTag(), m.buf) }, check)
	}
	way := waysToReceive[l.ways.IntN(len(waysToReceive))]
	for _, m := range burst {
		status, err := way(l, m.buf)
		if err == nil {
			err = check(m, status)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var waysToReceive = []func(*stream, []byte) (fabric.Status, error){
	(*stream).receiveExactly, (*stream).receiveFromAnyone, (*stream).receiveClaimed, (*stream).receiveAfterCancelling,
}

func (l *stream) receiveExactly(buf []byte) (fabric.Status, error) {
	return l.peer.Recv(forever, l.tag, buf)
}

// receiveFromAnyone cannot be checked once the peer has ended, since such a receive
// passes over a message whose bytes died with its sender.
func (l *stream) receiveFromAnyone(buf []byte) (fabric.Status, error) {
	status, err := self.endpoint.Recv(l.alive, fabric.Match{Tag: l.tag, Ignore: anyInStream}, buf)
	return status, cmp.Or(l.peer.Err(), err)
}

func (l *stream) receiveClaimed(buf []byte) (fabric.Status, error) {
	claimed, err := self.endpoint.Claim(forever, l.anyTag())
	if err != nil {
		return fabric.Status{}, err
	}
	return claimed.Recv(forever, buf)
}

func (l *stream) receiveAfterCancelling(buf []byte) (fabric.Status, error) {
	ctx, cancel := l.shortDeadline()
	status, err := l.peer.Recv(ctx, l.tag, buf)
	cancel()
	if !errors.Is(err, context.DeadlineExceeded) {
		return status, err
	}
	self.counts[cancelledReceives].Add(1)
	return l.receiveExactly(buf)
}
