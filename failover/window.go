package failover

import "github.com/weft-fabric/weft/internal/container/fifo"

// A Seq numbers a frame, from zero. The wire carries its low 32 bits.
type Seq int64

// Near returns the number closest to s that has these low bits.
func (s Seq) Near(low uint32) Seq { return s + Seq(int32(low-uint32(s))) }

// window is the most frames that may be sent and not yet acknowledged.
const window = 8192

// An outbox keeps frames until the peer has them. The zero value is ready.
type outbox[F any] struct {
	kept   fifo.Queue[F]
	oldest Seq // the first that is kept
	cursor Seq // the next to send
	sent   Seq // the first that has never been sent
	acked  Seq // the first that the peer has not acknowledged
}

// Next is the number that the next new frame gets.
func (o *outbox[F]) Next() Seq { return o.oldest + Seq(o.kept.Len()) }

// Len counts the frames kept.
func (o *outbox[F]) Len() int { return o.kept.Len() }

// Released counts the frames that no failure of a connection can lose any more.
func (o *outbox[F]) Released() Seq { return o.oldest }

// Sent counts the frames that have been sent at least once.
func (o *outbox[F]) Sent() Seq { return o.sent }

// Acked counts the frames that the peer has acknowledged.
func (o *outbox[F]) Acked() Seq { return o.acked }

// Clear reports whether a new frame could be sent at once.
func (o *outbox[F]) Clear() bool { return o.cursor == o.Next() && o.kept.Len() < window }

// Add keeps a new frame.
func (o *outbox[F]) Add(frame F) { o.kept.Push(frame) }

// Skip numbers n new frames that went by a connection which cannot lose them, and returns
// Next. The outbox must be empty.
func (o *outbox[F]) Skip(n int) Seq {
	next := o.oldest + Seq(n)
	o.oldest, o.cursor, o.sent = next, next, next
	return next
}

// Peek returns the frame that should be sent now, or nil.
func (o *outbox[F]) Peek() (*F, Seq) {
	if i := int(o.cursor - o.oldest); i < min(o.kept.Len(), window) {
		return o.kept.At(i), o.cursor
	}
	return nil, 0
}

// Advance records that the frame from Peek was sent.
func (o *outbox[F]) Advance() {
	o.cursor++
	o.sent = max(o.sent, o.cursor)
}

// Rewind starts sending again from the oldest frame kept.
func (o *outbox[F]) Rewind() { o.cursor = o.oldest }

// Ack records that the peer has every frame before n. It reports false if that
// cannot be true.
func (o *outbox[F]) Ack(n Seq) bool {
	if n > o.sent {
		return false
	}
	o.acked = max(o.acked, n)
	return true
}

// AckSkipped takes a sound acknowledgement when no frame is kept, which needs no more
// thought. Otherwise it does nothing.
func (o *outbox[F]) AckSkipped(low uint32) bool {
	behind := Seq(uint32(o.sent) - low)
	if o.kept.Len() > 0 || behind > o.sent-o.acked {
		return false
	}
	o.acked = o.sent - behind
	return true
}

// Release returns the oldest frame, and stops keeping it, if it comes before n.
func (o *outbox[F]) Release(n Seq) (frame F, ok bool) {
	if o.oldest >= n || o.kept.Len() == 0 {
		return frame, false
	}
	o.oldest++
	o.cursor = max(o.cursor, o.oldest)
	return o.kept.Pop(), true
}

// An inbox puts frames in order and drops repeats. The zero value is ready.
type inbox[F any] struct {
	next  Seq
	ahead fifo.Queue[held[F]] // the i'th is frame next+i
}

type held[F any] struct {
	frame   F
	present bool
}

// An arrival says where a frame falls.
type arrival uint8

const (
	inOrder  arrival = iota // deliver it, and then drain Pop
	early                   // pass a copy to Keep
	repeated                // drop it, but acknowledge it
	beyondWindow
)

// Next counts the frames delivered, which is what to acknowledge.
func (in *inbox[F]) Next() Seq { return in.next }

// Expects reports whether a frame is the next, with none held. That is the usual case,
// in which Step does all that Arrive would.
func (in *inbox[F]) Expects(low uint32) bool { return low == uint32(in.next) && in.ahead.Len() == 0 }

// Step takes n frames in a row, the first of which Expects approved.
func (in *inbox[F]) Step(n int) { in.next += Seq(n) }

// Arrive judges the frame numbered n.
func (in *inbox[F]) Arrive(n Seq) arrival {
	switch i := int(n - in.next); {
	case i == 0:
		in.next++
		if in.ahead.Len() > 0 {
			in.ahead.Pop()
		}
		return inOrder
	case i >= window:
		return beyondWindow
	case i < 0 || i < in.ahead.Len() && in.ahead.At(i).present:
		return repeated
	}
	return early
}

// Keep holds an early frame.
func (in *inbox[F]) Keep(n Seq, frame F) {
	for Seq(in.ahead.Len()) <= n-in.next {
		in.ahead.Push(held[F]{})
	}
	*in.ahead.At(int(n - in.next)) = held[F]{frame, true}
}

// Pop returns a held frame whose turn has come.
func (in *inbox[F]) Pop() (frame F, ok bool) {
	if in.ahead.Len() == 0 || !in.ahead.At(0).present {
		return frame, false
	}
	in.next++
	return in.ahead.Pop().frame, true
}
