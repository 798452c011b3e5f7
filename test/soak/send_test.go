//go:build soak

package soak

import (
	"context"
	"errors"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// send sends one burst.
func (l *stream) send() error {
	self.pacer.pause()
	if err := l.sendAll(l.plan()); err != nil {
		return err
	}
	var trailer byte
	if m, ok := l.planCancellable(); ok {
		ctx, cancel := l.shortDeadline()
		err := l.peer.Send(ctx, l.tag|cancellablePart, m.fill())
		cancel()
		l.sent(m)
		switch {
		case err == nil:
			trailer |= cancellableWasSent
		case errors.Is(err, context.DeadlineExceeded):
			self.counts[cancelledSends].Add(1)
		default:
			return err
		}
	}
	if self.ending.Load() {
		trailer |= lastBurst
	}
	if err := l.peer.Send(forever, l.tag|trailerPart, []byte{trailer}); err != nil || trailer&lastBurst == 0 {
		return err
	}
	return errFinished
}

func (l *stream) sendAll(burst []message) error {
	if l.ways.IntN(3) == 0 {
		for _, m := range burst {
			if err := l.peer.Send(forever, l.tag, m.fill()); err != nil {
				return err
			}
			l.sent(m)
		}
		return nil
	}
	someSync := l.ways.IntN(3) == 0
	post := func(m message) fabric.Request {
		if someSync && l.ways.IntN(4) == 0 {
			return l.peer.PostSendSync(l.tag, m.fill())
		}
		return l.peer.PostSend(l.tag, m.fill())
	}
	return l.complete(burst, post, func(m message, _ fabric.Status) error {
		l.sent(m)
		return nil
	})
}

// shortDeadline gives a deadline that may pass before an operation, during it, or after.
// Cancel it as soon as the operation returns.
func (l *stream) shortDeadline() (context.Context, context.CancelFunc) {
	deadline := time.Now().Add(time.Duration(anySize(l.ways, 2000)) * time.Microsecond)
	ctx, cancel := context.WithDeadline(forever, deadline)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deadlines[l.worker] = deadline
	return ctx, func() {
		cancel()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.deadlines, l.worker)
	}
}
