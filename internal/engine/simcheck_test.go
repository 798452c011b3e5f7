package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/errs"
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
		o.sum = crc32.ChecksumIEEE(o.buf)
		if o.err != nil {
			continue
		}
		sends := s.other(h).sends
		o.serial = int(o.buf[0]) | int(o.buf[1])<<8
		s.must(o.serial < len(sends) && sends[o.serial].lane == o.lane && status.Size == len(sends[o.serial].buf) &&
			status.Len == min(status.Size, len(o.buf)), "a message went to the wrong receive")
		s.must(status.Data == sends[o.serial].data, "a message has the wrong data")
		s.must(bytes.Equal(o.buf[2:status.Len], simBytes[o.serial*61:][2:status.Len]), "a message is corrupt")
	}
}

func (s *sim) outcome(o *simOp) (Status, bool) {
	if o.ended || o.request.pending() {
		return Status{}, false
	}
	ended := o.request.op
	if ended.whole && ended.block != nil {
		s.blocks++
		copy(o.buf, ended.block.Bytes)
		ended.block.Free()
	}
	ended.whole, ended.block = false, nil
	status, err := ended.outcome()
	s.trace = crc32.Update(s.trace, crc32.IEEETable, fmt.Append(nil, s.net.now, status.Len))
	o.ended = true
	switch {
	case errors.Is(err, context.Canceled):
		s.cancelled++
		o.err = err
	case errors.Is(err, errs.ErrTruncated):
	case err != nil:
		s.must(s.hosts[0].closing != nil || s.hosts[1].closing != nil, "an operation failed: "+err.Error())
		o.err = err
	}
	return status, true
}

func (s *sim) checkInvariants(h *simHost) {
	e, p := h.e, h.peer
	s.must(len(e.unproven.list) < 64 && len(p.paths.Conns)+len(p.paths.Connector.Pending()) < 64, "connections are piling up")
	s.must(!s.net.overlapped, "a chunk landed where a job was writing")
	s.must(!s.net.misused, "a job read a buffer after its operation ended")
	s.must(e.budget.Lent() >= 0 && e.budget.Lent() <= e.config.UnmatchedBudget, "the budget is overdrawn")
	if p.err != nil {
		s.must(s.hosts[0].closing != nil || s.hosts[1].closing != nil, "the peer ended: "+p.err.Error())
		return
	}
	s.must(len(e.peers.list) == 1, "there is a second conversation")
	s.must((p.paths.Primary != nil) == (len(p.paths.Conns) > 0), "there is a path but no primary, or the reverse")
	s.must(p.paths.Primary == nil || p.paths.Primary.Working() || !slices.ContainsFunc(p.paths.Conns, (*failover.Conn).Working), "a suspect path is in use")
	s.must(p.task.Due >= e.loop.Due || p.task.Due >= e.loop.Now && e.loop.Due <= e.loop.Now, "the endpoint would sleep through a timer")

	held, fetches := 0, 0
	for _, entry := range e.matcher.messages.All() {
		held += int(entry.Value.cost)
	}
	for f := range p.in.allFetches {
		held += int(f.message.cost)
		fetches++
	}
	s.must(held == p.in.credit.Held() && fetches == p.in.fetches, "credit or a fetch has leaked")
	s.must(held == p.in.unmatched.Bytes && p.in.unmatched == e.totals.Unmatched, "the unmatched messages are miscounted")
	counted, queued := p.transfers.Backlog()
	s.must(counted == queued, "the backlog is miscounted")

	if far := s.other(h).peer; far.err == nil {
		s.must(p.stream.Released() <= far.stream.Received() && far.stream.Received() <= p.stream.Next(), "a frame was released before it arrived")
		s.must(far.paths.Counts().MessagesReceived <= p.paths.Counts().MessagesSent, "a message was counted twice")
	}
	s.failovers += p.paths.Counts().Failovers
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
			done = done && o.ended
			if o.err == nil && !arrived[o.serial] {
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
		paths := h.peer.paths.Conns
		if len(paths) != len(s.net.wires) || slices.ContainsFunc(paths, func(c *failover.Conn) bool { return !c.Working() }) {
			return false
		}
	}
	return true
}
