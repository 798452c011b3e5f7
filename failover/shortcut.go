package failover

// These let the engine move a small message through the stream with no call: each one
// inlines. They do nothing that TrySend, OnAck and Arrive would not.

// SentLossless numbers frames that the caller has itself handed to a lossless connection, while
// none was Kept, and returns Next.
func (s *Stream) SentLossless(count int) Seq {
	s.ackSent = s.inbox.Next()
	return s.outbox.Skip(count)
}

// Expects reports whether a frame is the next, on the same connection as the last, with
// no acknowledgement due.
func (s *Stream) Expects(c *Conn, seq uint32) bool {
	return c == s.heardOn && s.inbox.Expects(seq) && s.inbox.Next()-s.ackSent < ackEvery
}

// ExpectsRun reports whether a run of frames on a lossless connection starts with the next.
func (s *Stream) ExpectsRun(c *Conn, seq uint32) bool {
	s.heardOn = c
	return c.Lossless && s.inbox.Expects(seq)
}

// Step takes frames in a row, the first of which was expected.
func (s *Stream) Step(count int) { s.inbox.Step(count) }

// TryAck takes in an acknowledgement if it is no news or, with advance, if it is sound and frees no frame.
func (s *Stream) TryAck(low uint32, advance bool) bool {
	return low == uint32(s.outbox.acked) || advance && s.outbox.AckSkipped(low)
}
