package fabricnet

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// An ioDeadline turns one direction's deadline and closing into the context that its calls
// wait under. That context is replaced only after it has expired, so a blocked call
// follows a changed deadline without waking, and neither a call nor a change allocates.
type ioDeadline struct {
	lifetime    context.Context // ends at close
	endLifetime context.CancelCauseFunc
	current     atomic.Pointer[period]

	mu    sync.Mutex // guards what follows, and changes to current
	when  time.Time
	timer *time.Timer
}

// A period lasts until a deadline passes.
type period struct {
	ctx    context.Context
	expire context.CancelFunc
}

func (d *ioDeadline) init() {
	d.lifetime, d.endLifetime = context.WithCancelCause(context.Background())
	d.renew()
}

func (d *ioDeadline) renew() {
	ctx, expire := context.WithCancel(d.lifetime)
	d.current.Store(&period{ctx, expire})
}

// context returns the context to wait under, or why the call must end.
func (d *ioDeadline) context() (context.Context, error) {
	ctx := d.current.Load().ctx
	expired := ctx.Err() != nil // first, since closing ends the period too
	switch {
	case d.lifetime.Err() != nil:
		return nil, context.Cause(d.lifetime)
	case expired:
		return nil, os.ErrDeadlineExceeded
	}
	return ctx, nil
}

// close ends every call, now and later, with the first cause that it is given.
func (d *ioDeadline) close(cause error) {
	d.endLifetime(cause)
	d.setDeadline(time.Time{})
}

func (d *ioDeadline) setDeadline(when time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.when = when
	open := d.lifetime.Err() == nil
	if open && d.current.Load().ctx.Err() != nil && (when.IsZero() || time.Until(when) > 0) {
		d.renew()
	}
	if open && !when.IsZero() {
		d.schedule()
	} else if d.timer != nil {
		d.timer.Stop()
	}
}

// schedule sets the timer, or expires the period if the deadline has passed.
func (d *ioDeadline) schedule() {
	left := time.Until(d.when)
	switch {
	case left <= 0:
		d.current.Load().expire()
	case d.timer == nil:
		d.timer = time.AfterFunc(left, d.onTimer)
	default:
		d.timer.Reset(left)
	}
}

// onTimer reads the deadline again, since it may have moved as the timer fired.
func (d *ioDeadline) onTimer() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.when.IsZero() {
		d.schedule()
	}
}
