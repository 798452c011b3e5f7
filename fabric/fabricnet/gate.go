package fabricnet

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A gate turns one direction's deadline and closing into the context that its
// calls wait under. That context is replaced only after it has expired, so a
// blocked call follows a changed deadline without waking, and neither a call nor
// a change allocates.
type gate struct {
	life    context.Context // ends when the gate is shut
	endLife context.CancelCauseFunc
	current atomic.Pointer[term]

	mu       sync.Mutex // guards what follows, and changes to current
	deadline time.Time
	timer    *time.Timer
}

// A term lasts until a deadline passes.
type term struct {
	ctx    context.Context
	expire context.CancelFunc
}

func (g *gate) init() {
	g.life, g.endLife = context.WithCancelCause(context.Background())
	g.renew()
}

func (g *gate) renew() {
	ctx, expire := context.WithCancel(g.life)
	g.current.Store(&term{ctx, expire})
}

// enter returns the context to wait under, or why the call must end.
func (g *gate) enter() (context.Context, error) {
	ctx := g.current.Load().ctx
	expired := ctx.Err() != nil // first, since shutting ends the term too
	switch {
	case g.life.Err() != nil:
		return nil, context.Cause(g.life)
	case expired:
		return nil, os.ErrDeadlineExceeded
	}
	return ctx, nil
}

// shut ends every call, now and later, with the first cause that it is given.
func (g *gate) shut(cause error) {
	g.endLife(cause)
	g.setDeadline(time.Time{})
}

func (g *gate) setDeadline(deadline time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.deadline = deadline
	if deadline.IsZero() || g.life.Err() != nil {
		if g.timer != nil {
			g.timer.Stop()
		}
	} else if !g.schedule() {
		return
	}
	if g.current.Load().ctx.Err() != nil && g.life.Err() == nil {
		g.renew()
	}
}

// schedule sets the timer and reports true, or expires the term if it is too late for that.
func (g *gate) schedule() bool {
	left := time.Until(g.deadline)
	switch {
	case left <= 0:
		g.current.Load().expire()
	case g.timer == nil:
		g.timer = time.AfterFunc(left, g.ring)
	default:
		g.timer.Reset(left)
	}
	return left > 0
}

// ring looks at the deadline afresh, since it may have moved as the timer fired.
func (g *gate) ring() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.deadline.IsZero() {
		g.schedule()
	}
}
