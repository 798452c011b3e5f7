package lab

import (
	"sync/atomic"
	"time"
)

// A Workload describes the messages of a stream.
type Workload struct {
	// Sizes are drawn from, the same way on every run. Repeat one to favour it.
	Sizes []int
	// Count is the number of messages. Zero means until [Stream.Finish].
	Count int
	// Window is how many operations each side keeps posted; by default, 8.
	Window int
}

// Progress is how far one side of a stream has got.
type Progress struct {
	Messages int
	Bytes    int64
	// Elapsed runs from the first message to the moment of asking.
	Elapsed time.Duration
	// Stall is the longest wait between messages to have ended since the last
	// time of asking.
	Stall time.Duration
	// Wrong counts messages that were lost, duplicated, reordered or corrupt.
	Wrong      int
	FirstWrong string
}

// A Stream is a run of numbered messages under one tag, each checked byte for
// byte. It keeps clear of tags below 1<<32.
type Stream struct {
	from, to           *Process
	id                 int
	workload           Workload
	sending, receiving *Call[None]
}

var streamCount atomic.Int64

// StartStream starts both sides of a stream.
func StartStream(from, to *Process, w Workload) *Stream {
	from.t.Helper()
	s := StartSending(from, to, w)
	s.StartReceiving()
	return s
}

// StartSending starts a stream for which no receive is posted yet.
func StartSending(from, to *Process, w Workload) *Stream {
	from.t.Helper()
	s := &Stream{from: from, to: to, id: int(streamCount.Add(1)), workload: w}
	s.sending = sendStream.Start(from, streamEnd{s.id, to.Token, w})
	s.sending.AwaitStep()
	return s
}

// StartReceiving follows [StartSending].
func (s *Stream) StartReceiving() {
	s.to.t.Helper()
	s.receiving = receiveStream.Start(s.to, streamEnd{s.id, s.from.Token, s.workload})
	s.receiving.AwaitStep()
}

// Sent asks the sender how many sends have completed.
func (s *Stream) Sent() Progress {
	s.from.t.Helper()
	return s.progress(s.from)
}

// Received asks the receiver how far it has got.
func (s *Stream) Received() Progress {
	s.to.t.Helper()
	return s.progress(s.to)
}

func (s *Stream) progress(p *Process) Progress {
	p.t.Helper()
	return readMeter.Run(p, s.id)
}

// Advance waits until this many more bytes have been received, and returns the
// longest stall since the receiver was last asked.
func (s *Stream) Advance(bytes int64) time.Duration {
	s.to.t.Helper()
	return awaitBytes.Run(s.to, goal{s.id, bytes})
}

// Drain ends the stream, at once unless it has a Count, and returns the
// receiver's totals. Both sides must succeed.
func (s *Stream) Drain() Progress {
	s.to.t.Helper()
	if s.workload.Count == 0 {
		s.sending.Cancel()
	}
	last := 0
	s.sending.moving = func() bool { // a long stream on a busy host is no hang
		before := last
		last = s.Received().Messages
		s.to.t.Logf("%s has received %d messages from %s so far", s.to, last, s.from)
		return last > before && s.workload.Count > 0
	}
	s.sending.Wait()
	s.receiving.Wait()
	sent, received := s.Sent(), s.Received()
	if lost := sent.Messages - received.Messages; lost > 0 && received.Wrong == 0 {
		received.Wrong, received.FirstWrong = lost, "the last messages never came"
	}
	return received
}

// Finish is Drain, and fails unless every message came once, whole and in order.
func (s *Stream) Finish() Progress {
	s.to.t.Helper()
	return s.requireIntact(s.Drain())
}

// SendErr waits for the sender to end by itself, and returns its error.
func (s *Stream) SendErr() error {
	s.from.t.Helper()
	return s.sending.Err()
}

// ReceiveErr waits for the receiver to end by itself, and returns its error.
// What it did receive must be intact.
func (s *Stream) ReceiveErr() error {
	s.to.t.Helper()
	err := s.receiving.Err()
	s.requireIntact(s.Received())
	return err
}

func (s *Stream) requireIntact(p Progress) Progress {
	s.to.t.Helper()
	if p.Wrong > 0 {
		s.to.t.Fatalf("%d of %d messages from %s to %s were wrong: %s", p.Wrong, p.Messages, s.from, s.to, p.FirstWrong)
	}
	return p
}
