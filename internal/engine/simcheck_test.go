package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// collect takes the outcomes of operations that have ended, and reuses their buffers.
func (s *sim) collect(h *simHost) {
	for _, o := range h.sends {
		if _, ok := s.outcome(o); ok {
			clear(o.buf)
		}
	}
	for _, o := range h.recvs {
		status, ok := s.outcome(o)
		if !ok {
			continue
		}
		if o.sum = crc32.ChecksumIEEE(o.buf); o.err != nil {
			continue
		}
		sends := s.other(h).sends
		o.serial = int(o.buf[0]) | int(o.buf[1])<<8
		s.must(o.serial < len(sends) && sends[o.serial].lane == o.lane && status.Size == len(sends[o.serial].buf) &&
			status.Len == min(status.Size, len(o.buf)), "a message went to the wrong receive")
		s.must(bytes.Equal(o.buf[2:status.Len], simBytes[o.serial*61:][2:status.Len]), "a message is corrupt")
	}
}

func (s *sim) outcome(o *simOp) (Status, bool) {
	if o.ended || o.request.pending() {
		return Status{}, false
	}
	status, err := o.request.op.outcome()
	s.trace = crc32.Update(s.trace, crc32.IEEETable, fmt.Append(nil, s.net.now, status.Len))
	switch o.ended = true; {
	case errors.Is(err, context.Canceled):
		s.cancelled++
		o.err = err
	case errors.Is(err, ErrTruncated):
	case err != nil:
		s.must(s.hosts[0].closing != nil || s.hosts[1].closing != nil, "an operation failed: "+err.Error())
		o.err = err
	}
	return status, true
}

func (s *sim) checkInvariants(h *simHost) {
	e, p := h.e, h.peer
	s.must(len(e.strangers) < 64 && len(p.paths)+len(p.greetings) < 64, "connections are piling up")
	s.must(e.budget.Lent() >= 0 && e.budget.Lent() <= e.config.UnmatchedBudget, "the budget is overdrawn")
	if p.err != nil {
		s.must(s.hosts[0].closing != nil || s.hosts[1].closing != nil, "the peer ended: "+p.err.Error())
		return
	}
	s.must(len(e.peerList) == 1, "there is a second conversation")
	s.must((p.primary != nil) == (len(p.paths) > 0), "there is a path but no primary, or the reverse")
	s.must(p.primary == nil || p.primary.working() || !slices.ContainsFunc(p.paths, (*path).working), "a suspect path is in use")
	s.must(p.due >= e.due || p.due >= e.now && e.due <= e.now, "the endpoint would sleep through a timer")

	held := 0
	for _, entry := range e.messages.All() {
		held += int(entry.Value.cost)
	}
	for o := range p.inbound.All() {
		if m := o.transfer.message; m != nil {
			held += int(m.cost)
		}
	}
	s.must(held == p.account.Held(), "credit has leaked")
	s.must(held == p.tally.unmatched.Bytes && p.tally.unmatched == e.tally.unmatched, "the unmatched messages are miscounted")

	backlog := 0
	for i := range p.again.Len() {
		backlog += p.again.At(i).length
	}
	for i := range p.fresh.Len() {
		backlog += p.fresh.At(i).length
	}
	s.must(backlog == p.backlog, "the backlog is miscounted")

	if far := s.other(h).peer; far.err == nil {
		s.must(p.outbox.Safe() <= far.inbox.Next() && far.inbox.Next() <= p.outbox.Next(), "a frame was released before it arrived")
		s.must(far.counts().MessagesReceived <= p.counts().MessagesSent, "a message was counted twice")
	}
	for _, l := range p.links {
		s.failovers += l.Failovers
	}
}

// drained posts the receives that are missing, and reports whether every send
// that was not cancelled has ended and been received.
func (s *sim) drained() bool {
	done := true
	for _, h := range s.hosts {
		from := s.other(h)
		done = done && h.accessesEnded()
		var owed, posted [len(simLanes)]int
		arrived := make([]bool, len(from.sends))
		for _, o := range h.recvs {
			if !o.ended {
				posted[o.lane]++
			} else if o.err == nil {
				s.must(!arrived[o.serial], "a message arrived twice")
				arrived[o.serial] = true
			}
		}
		for _, o := range from.sends {
			if done = done && o.ended; o.err == nil && !arrived[o.serial] {
				owed[o.lane]++
				done = false
			}
		}
		for lane := range simLanes {
			if owed[lane] > posted[lane] {
				s.recv(h, lane)
			}
		}
	}
	return done
}

func (s *sim) checkOrder() {
	for _, h := range s.hosts {
		var next [len(simLanes)]int
		for _, o := range h.recvs {
			if o.ended && o.err == nil && !simLanes[o.lane].cancelSends {
				s.must(o.serial >= next[o.lane], "messages matched out of order")
				next[o.lane] = o.serial + 1
			}
		}
	}
}

func (s *sim) readmitted() bool {
	for _, h := range s.hosts {
		paths := h.peer.paths
		if len(paths) != len(s.net.wires) || slices.ContainsFunc(paths, func(t *path) bool { return !t.working() }) {
			return false
		}
	}
	return true
}
