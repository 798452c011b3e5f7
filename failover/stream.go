// Package failover makes one exactly-once, ordered stream out of paths that come
// and go, and judges which of those paths to trust.
//
// Small frames are numbered, kept in an [Outbox] until acknowledged, and put back
// in order by an [Inbox]. Bulk data is tracked by byte in [Ranges]. [Health]
// suspects a path early, since that is cheap to undo; a [Watchdog] gives up on a
// peer late, since that is final.
//
// Nothing here does I/O, takes a lock or reads a clock: events and the time go
// in, and decisions come out. Programs use it through package fabric.
package failover

import "github.com/weft-fabric/weft/internal/fifo"

// A Seq numbers a frame, from zero. The wire carries its low 32 bits.
type Seq int64

// Near returns the number closest to s that has these low bits.
func (s Seq) Near(low uint32) Seq { return s + Seq(int32(low-uint32(s))) }

// Window is the most frames that may be sent and not yet acknowledged.
const Window = 8192

// An Outbox keeps frames until the peer has them. The zero value is ready.
type Outbox[F any] struct {
	kept   fifo.Queue[F]
	oldest Seq // the first that is kept
	cursor Seq // the next to send
	sent   Seq // the first that has never been sent
	acked  Seq // the first that the peer has not acknowledged
}

// Next is the number that the next new frame gets.
func (o *Outbox[F]) Next() Seq { return o.oldest + Seq(o.kept.Len()) }

// Len counts the frames kept.
func (o *Outbox[F]) Len() int { return o.kept.Len() }

// Safe counts the frames that no failure of a path can lose any more.
func (o *Outbox[F]) Safe() Seq { return o.oldest }

// Sent counts the frames that have been sent at least once.
func (o *Outbox[F]) Sent() Seq { return o.sent }

// Acked counts the frames that the peer has acknowledged.
func (o *Outbox[F]) Acked() Seq { return o.acked }

// Clear reports whether a new frame could be sent at once.
func (o *Outbox[F]) Clear() bool { return o.cursor == o.Next() && o.kept.Len() < Window }

// Add keeps a new frame.
func (o *Outbox[F]) Add(frame F) { o.kept.Push(frame) }

// Pass numbers n new frames that went by a path which cannot lose them, and returns
// Next. The outbox must be empty.
func (o *Outbox[F]) Pass(n int) Seq {
	next := o.oldest + Seq(n)
	o.oldest, o.cursor, o.sent = next, next, next
	return next
}

// Peek returns the frame that should be sent now, or nil.
func (o *Outbox[F]) Peek() (*F, Seq) {
	if i := int(o.cursor - o.oldest); i < min(o.kept.Len(), Window) {
		return o.kept.At(i), o.cursor
	}
	return nil, 0
}

// Advance records that the frame from Peek was sent.
func (o *Outbox[F]) Advance() {
	o.cursor++
	o.sent = max(o.sent, o.cursor)
}

// Rewind starts sending again from the oldest frame kept.
func (o *Outbox[F]) Rewind() { o.cursor = o.oldest }

// Ack records that the peer has every frame before n. It reports false if that
// cannot be true.
func (o *Outbox[F]) Ack(n Seq) bool {
	if n > o.sent {
		return false
	}
	o.acked = max(o.acked, n)
	return true
}

// AckPassed takes a sound acknowledgement when no frame is kept, which needs no more
// thought. Otherwise it does nothing.
func (o *Outbox[F]) AckPassed(low uint32) bool {
	behind := Seq(uint32(o.sent) - low)
	if o.kept.Len() > 0 || behind > o.sent-o.acked {
		return false
	}
	o.acked = o.sent - behind
	return true
}

// Release returns the oldest frame, and stops keeping it, if it comes before n.
func (o *Outbox[F]) Release(n Seq) (frame F, ok bool) {
	if o.oldest >= n || o.kept.Len() == 0 {
		return frame, false
	}
	o.oldest++
	o.cursor = max(o.cursor, o.oldest)
	return o.kept.Pop(), true
}

// An Inbox puts frames in order and drops repeats. The zero value is ready.
type Inbox[F any] struct {
	next  Seq
	ahead fifo.Queue[held[F]] // the i'th is frame next+i
}

type held[F any] struct {
	frame   F
	present bool
}

// A Verdict says what to do with a frame that has arrived.
type Verdict uint8

// The verdicts.
const (
	Deliver    Verdict = iota // and then drain Pop
	Hold                      // it is early: pass a copy to Keep
	Repeat                    // drop it, but acknowledge: the sender is worried
	Impossible                // it is beyond the window
)

// Next counts the frames delivered, which is what to acknowledge.
func (in *Inbox[F]) Next() Seq { return in.next }

// Expects reports whether a frame is the next, with none held. That is the usual case,
// in which Step does all that Arrive would.
func (in *Inbox[F]) Expects(low uint32) bool { return low == uint32(in.next) && in.ahead.Len() == 0 }

// Step takes n frames in a row, the first of which Expects approved.
func (in *Inbox[F]) Step(n int) { in.next += Seq(n) }

// Arrive judges the frame numbered n.
func (in *Inbox[F]) Arrive(n Seq) Verdict {
	switch i := int(n - in.next); {
	case i == 0:
		in.next++
		if in.ahead.Len() > 0 {
			in.ahead.Pop()
		}
		return Deliver
	case i >= Window:
		return Impossible
	case i < 0 || i < in.ahead.Len() && in.ahead.At(i).present:
		return Repeat
	}
	return Hold
}

// Keep holds an early frame.
func (in *Inbox[F]) Keep(n Seq, frame F) {
	for Seq(in.ahead.Len()) <= n-in.next {
		in.ahead.Push(held[F]{})
	}
	*in.ahead.At(int(n - in.next)) = held[F]{frame, true}
}

// Pop returns a held frame whose turn has come.
func (in *Inbox[F]) Pop() (frame F, ok bool) {
	if in.ahead.Len() == 0 || !in.ahead.At(0).present {
		return frame, false
	}
	in.next++
	return in.ahead.Pop().frame, true
}
