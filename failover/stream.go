package failover

import (
	"time"

	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	// Acknowledgements ride on other frames. With none going back, one is sent
	// after this many frames, or else at the next tick.
	ackEvery = window / 8

	// MaxEarlyBytes bounds the frames that are held out of order. An honest peer's
	// credit keeps it to half of that.
	MaxEarlyBytes = 8 << 20

	// MaxKeptFrames bounds those that are unacknowledged. An honest peer's transfers
	// need a quarter of that.
	MaxKeptFrames = 1 << 20
)

// A Frame is a header with a body of its own.
type Frame struct {
	wire.Header
	Body []byte
}

// A Stream is the one ordered run of frames, each way, above all of a peer's connections.
type Stream struct {
	outbox  outbox[Frame]
	inbox   inbox[Frame]
	ackSent Seq
	heardOn *Conn         // where acknowledgements are best sent
	sentAt  time.Duration // when a kept frame last carried one

	paths *Paths
	task  *schedule.Task
	pool  *bufpool.Pool

	keptBytes, earlyBytes int
	ended                 bool

	// Kept bundles that a lossless connection took over have this many more messages than frames.
	bundled       int
	bundledBefore Seq

	// The stream lags if a frame sent by markedAt is still unacknowledged later.
	mark     Seq
	markedAt time.Duration
}

// Next is the number that the next new frame gets.
func (s *Stream) Next() Seq { return s.outbox.Next() }

// Released counts the frames that no failure of a connection can lose any more.
func (s *Stream) Released() Seq { return s.outbox.Released() }

// Acked counts the frames that the peer has acknowledged.
func (s *Stream) Acked() Seq { return s.outbox.Acked() }

// Kept counts the frames that may have to be sent again.
func (s *Stream) Kept() int { return s.outbox.Len() }

// KeptBytes is the size of their bodies.
func (s *Stream) KeptBytes() int { return s.keptBytes }

// Received counts the frames delivered, which is what to acknowledge.
func (s *Stream) Received() Seq { return s.inbox.Next() }

// Ready reports whether a new frame would be next on a connection with room.
func (s *Stream) Ready() bool {
	c := s.paths.Primary
	return c != nil && !c.Blocked && (s.outbox.Len() == 0 || !c.Lossless && s.outbox.Clear())
}

// TrySend sends a new frame if the stream is Ready and the provider takes it. With flush,
// the frame is on its way while its copy is made.
func (s *Stream) TrySend(h wire.Header, body []byte, flush bool) bool {
	c := s.paths.Primary
	h.Seq = uint32(s.outbox.Next())
	if !s.Ready() || !c.Send(&h, body) {
		return false
	}
	if flush {
		c.flush()
	}
	if c.Lossless {
		s.outbox.Skip(1)
	} else {
		s.keep(h, body)
		s.sentOn(c)
	}
	return true
}

// Send sends a new frame now or later. It copies the body.
func (s *Stream) Send(h wire.Header, body []byte) {
	if s.ended {
		return
	}
	s.task.FlushSoon()
	if s.TrySend(h, body, false) {
		return
	}
	s.keep(h, body)
	s.SendKept()
	if s.outbox.Len() > MaxKeptFrames {
		s.task.TickSoon() // which ends the peer: doing so here would surprise the caller
	}
}

func (s *Stream) keep(h wire.Header, body []byte) {
	s.outbox.Add(Frame{h, s.pool.Clone(body)})
	s.keptBytes += len(body)
}

func (s *Stream) sentOn(c *Conn) {
	s.outbox.Advance()
	c.carried, s.sentAt = s.outbox.Next(), s.task.Now()
	s.task.TickSoon()
}

func (s *Stream) release(before Seq) {
	for f, ok := s.outbox.Release(before); ok; f, ok = s.outbox.Release(before) {
		s.paths.monitor.frames.Progress()
		s.keptBytes -= len(f.Body)
		s.pool.Put(f.Body)
	}
}

// OnAck takes in the acknowledgement that every frame carries.
func (s *Stream) OnAck(low uint32) error {
	n := s.outbox.Released().Near(low)
	if !s.outbox.Ack(n) {
		return errs.Violation("it acknowledged a frame that was never sent")
	}
	if s.outbox.Len() > 0 {
		if !s.outbox.Clear() {
			s.task.FlushSoon()
		}
		s.release(n)
	}
	return nil
}

// Arrive puts a sequenced frame in its place. If that is next, the caller acts on it and
// then on each frame from NextEarly. In any case it ends with Acknowledge.
func (s *Stream) Arrive(c *Conn, h *wire.Header, body []byte) (next bool, err error) {
	seq := s.inbox.Next().Near(h.Seq)
	s.heardOn = c
	switch s.inbox.Arrive(seq) {
	case inOrder:
		return true, nil
	case early:
		s.earlyBytes += 1 + len(body)
		if s.earlyBytes > MaxEarlyBytes || len(body) > bufpool.MaxSize {
			return false, errs.Violation("it sent too much out of order")
		}
		s.inbox.Keep(seq, Frame{*h, s.pool.Clone(body)})
	case repeated:
		s.ackSent = min(s.ackSent, seq) // it has not heard, so tell it again
	case beyondWindow:
		return false, errs.Violation("it sent a frame far out of sequence")
	}
	return false, nil
}

// NextEarly returns a held frame whose turn has come. The caller returns its body to the pool.
func (s *Stream) NextEarly() (f Frame, ok bool) {
	if s.earlyBytes == 0 {
		return f, false
	}
	f, ok = s.inbox.Pop()
	if ok {
		s.earlyBytes -= 1 + len(f.Body)
	}
	return f, ok
}

// Acknowledge sees that what has arrived is acknowledged in time.
func (s *Stream) Acknowledge() {
	if s.inbox.Next()-s.ackSent >= ackEvery {
		s.AcknowledgeNow()
	}
	s.task.TickSoon()
}

// tick sends an acknowledgement that has found no frame to ride on for a whole Tick. In a steady
// exchange that never happens, which saves the peer a wake-up.
func (s *Stream) tick() {
	switch due := s.sentAt + schedule.Tick; {
	case s.ackSent == s.inbox.Next():
	case s.task.Now() < due:
		s.task.TickBy(due)
	default:
		s.AcknowledgeNow()
	}
}

// AcknowledgeNow does not wait for a frame to ride on.
func (s *Stream) AcknowledgeNow() {
	c := s.heardOn
	if c == nil || !c.Working() {
		c = s.paths.Primary
	}
	if c != nil {
		c.Post(wire.Header{Kind: wire.Ack}, nil)
		s.ackSent = s.inbox.Next()
	}
}

// lagging reports whether frames have waited longer than a delayed acknowledgement takes.
func (s *Stream) lagging() bool {
	now := s.task.Now()
	if s.outbox.Released() >= s.mark {
		s.mark, s.markedAt = s.outbox.Next(), now
	}
	return s.outbox.Len() > 0 && now-s.markedAt >= 2*schedule.Tick
}

// End frees the stream. It counts the messages in the frames before a number that were never
// acknowledged.
func (s *Stream) End(before Seq) (unacknowledged int) {
	// A lossless connection had these, but the peer may never read them.
	unacknowledged = int(max(0, min(before, s.outbox.Released())-s.outbox.Acked()))
	if s.outbox.Acked() < s.bundledBefore {
		unacknowledged += s.bundled
	}
	for s.outbox.Len() > 0 {
		f, _ := s.outbox.Release(s.outbox.Next())
		if s.outbox.Released() <= before {
			unacknowledged += wire.Messages(f.Kind, f.Body)
		}
		s.pool.Put(f.Body)
	}
	*s = Stream{paths: s.paths, task: s.task, pool: s.pool, ended: true}
	return unacknowledged
}
