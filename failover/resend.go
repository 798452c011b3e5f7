package failover

import "github.com/weft-fabric/weft/internal/wire"

// A frame is sent again for one reason: a connection that carried it has been abandoned
// before it was acknowledged. There is no retransmission timer, since each connection
// is reliable for as long as it lasts. monitor.go decides when to abandon one.
// Chunks follow the same decision, through Owner.Abandon. flows.go decides it for a flow alone.

// abandon has other connections carry whatever this one has not delivered.
func (s *Paths) abandon(c *Conn) {
	framesLost := c.carried > s.stream.Released()
	if framesLost {
		s.stream.rewind()
	}
	c.carried = 0
	chunksLost := c.closeFlows()
	chunksLost = s.owner.Abandon(c) || chunksLost
	if c.retiring {
		return
	}
	if framesLost {
		s.monitor.frames.Fail(s.task.Now(), c.establishedAt)
	}
	if chunksLost {
		s.monitor.chunks.Fail(s.task.Now(), c.establishedAt)
	}
}

// rewind starts sending again from the oldest frame kept. The peer drops the repeats.
func (s *Stream) rewind() {
	s.outbox.Rewind()
	s.task.FlushSoon()
}

// SendKept sends kept frames: those that had to wait, and those after a rewind.
func (s *Stream) SendKept() {
	c := s.paths.Primary
	for c != nil && s.outbox.Len() > 0 {
		f, seq := s.outbox.Peek()
		if f == nil {
			return
		}
		f.Seq = uint32(seq)
		if !c.Send(&f.Header, f.Body) {
			return
		}
		if seq < s.outbox.Sent() {
			c.Counts.Resends++
		}
		s.sentOn(c)
		if c.Lossless {
			if f.Kind == wire.KeptBundle {
				s.bundled, s.bundledBefore = s.bundled+wire.Messages(f.Kind, f.Body)-1, seq+1
			}
			s.release(seq + 1)
		}
	}
}
