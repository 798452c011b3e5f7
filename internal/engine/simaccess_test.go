package engine

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/rma"
)

// A simulated region is a counter, a part that is only read, and a part that is
// written by one write at a time.
const (
	simReadAt, simReadSize   = 8, 120_000
	simWriteAt, simWriteSize = simReadAt + simReadSize, 40_000
)

// simNotices is the space of writes' notices.
const simNotices = 0x1001

// simAccesses are one host's one-sided operations on the other's region.
type simAccesses struct {
	region *Region
	memory []byte // of the region

	adds            []Request
	added           int
	reads           []*simBatch
	write           *simBatch
	unknown         bool   // since a write was cancelled, until the next covers it
	writes, noticed uint64 // the numbers of the latest write, and of the latest whose notice came
	written         []byte // what the region must hold while no write is pending
}

type simBatch struct {
	request  Request
	segments []rma.Segment
	ended    bool
	notifies bool
}

func (s *sim) register(h *simHost) {
	buf := make([]byte, simWriteAt+simWriteSize)
	copy(buf[simReadAt:simWriteAt], simBytes)
	var err error
	h.region, err = h.e.Register(buf, rma.RemoteRead|rma.RemoteWrite|rma.RemoteAtomic)
	s.must(err == nil, "Register failed")
	h.memory, h.written = buf, make([]byte, simWriteSize)
}

// segments cuts some of a part of the region into pieces that do not overlap.
func (s *sim) segments(at, size int) (segments []rma.Segment) {
	count := []int{1, 1, 5, 400}[s.rng.IntN(4)]
	for i := range count {
		room := size / count
		length := s.rng.IntN(room>>(s.rng.IntN(2)*5) + 1)
		segments = append(segments, rma.Segment{Offset: int64(at + i*room + s.rng.IntN(room-length+1)), Buf: make([]byte, length)})
	}
	return segments
}

func (s *sim) access(h *simHost) {
	p, key := h.peer, s.other(h).region.Key()
	switch n := s.rng.IntN(10); {
	case n < 3:
		h.adds = append(h.adds, p.out.postAtomic(key, rma.Atomic{Op: rma.FetchAdd, Operand: 1}, nil).request())
	case n < 7:
		b := &simBatch{segments: s.segments(simReadAt, simReadSize)}
		b.request = p.postTransfer(false, key, b.segments)
		h.reads = append(h.reads, b)
	case n < 8 && len(h.reads) > 0:
		h.reads[len(h.reads)-1].request.Cancel()
	case h.write != nil && n == 9:
		h.write.request.Cancel()
	case h.write == nil:
		s.startWrite(h)
	}
}

func (s *sim) startWrite(h *simHost) {
	p, key := h.peer, s.other(h).region.Key()
	h.write = &simBatch{segments: s.segments(simWriteAt, simWriteSize)}
	if h.unknown {
		h.write.segments = []rma.Segment{{Offset: simWriteAt, Buf: make([]byte, simWriteSize)}}
	} else {
		s.checkWritten(h)
	}
	for _, segment := range h.write.segments {
		copy(segment.Buf, simBytes[s.rng.IntN(1000):])
		copy(h.written[segment.Offset-simWriteAt:], segment.Buf)
	}
	h.writes++
	h.write.notifies = s.rng.IntN(8) == 0 // these take no lease, which other faults need
	batch := rma.Batch{Write: true, Key: key, Notifies: h.write.notifies, Notice: rma.Notice{Space: simNotices, Tag: h.writes, Data: ^h.writes}}
	h.write.request = p.PostTransfer(Foreground, batch, h.write.segments)
}

func (p *Peer) postTransfer(write bool, key rma.Key, segments []rma.Segment) Request {
	return p.PostTransfer(Foreground, rma.Batch{Write: write, Key: key}, segments)
}

// collectNotices takes those of the host's writes. One of a cancelled write may come late.
func (s *sim) collectNotices(h *simHost) {
	m := &s.other(h).e.matcher
	for notice := m.messages.Within(match.Space(simNotices)); notice != nil; notice = m.messages.Within(match.Space(simNotices)) {
		s.must(notice.Tag > h.noticed && notice.Value.data == ^notice.Tag && notice.Value.size == 0, "a notice is wrong, or came twice")
		h.noticed = notice.Tag
		if notice.Tag == h.writes {
			s.must(h.write.notifies, "a write that has no notice sent one")
			s.checkWritten(h)
		}
		m.drop(notice.Value)
	}
}

func (s *sim) checkWritten(h *simHost) {
	s.must(bytes.Equal(s.other(h).memory[simWriteAt:], h.written), "a write is missing, or an old one came late")
}

func (s *sim) collectAccesses(h *simHost) {
	// Requests take effect in the order posted, so each sees all those before it.
	for ; len(h.adds) > 0 && !h.adds[0].pending(); h.adds, h.added = h.adds[1:], h.added+1 {
		status, err := h.adds[0].op.outcome()
		s.must(err == nil && status.Data == uint64(h.added), "an atomic was not applied exactly once")
	}
	s.collectNotices(h)
	if b := h.write; b != nil && !b.request.pending() {
		_, err := b.request.op.outcome()
		s.must(err != nil || !b.notifies || h.noticed == h.writes, "a write completed before its notice came")
		s.must(err == nil || errors.Is(err, context.Canceled), "a write failed")
		b.reuse()
		h.write, h.unknown = nil, err != nil
		if h.unknown {
			s.startWrite(h)
		} else {
			s.landStraysAt(s.other(h))
			s.checkWritten(h)
			if s.rng.IntN(3) > 0 { // a run of them, so that later ones are leased
				s.startWrite(h)
			}
		}
	}
	for _, b := range h.reads {
		if b.ended || b.request.pending() {
			continue
		}
		_, err := b.request.op.outcome()
		s.must(err == nil || errors.Is(err, context.Canceled), "a read failed")
		for _, segment := range b.segments {
			s.must(err != nil || bytes.HasPrefix(simBytes[segment.Offset-simReadAt:], segment.Buf), "a read is corrupt")
		}
		b.reuse()
	}
}

func (b *simBatch) reuse() {
	b.ended = true
	for _, segment := range b.segments {
		clear(segment.Buf)
	}
}

func (h *simHost) accessesEnded() bool {
	return len(h.adds) == 0 && h.write == nil && !slices.ContainsFunc(h.reads, func(b *simBatch) bool { return !b.ended })
}

func (s *sim) checkRegionsAtRest(h *simHost) {
	s.checkWritten(h)
	s.must(binary.NativeEndian.Uint64(s.other(h).memory) == uint64(h.added), "the counter is wrong")
	s.must(!h.region.region.InUse(), "an access is still being served")
	for _, b := range h.reads {
		for _, segment := range b.segments {
			s.must(bytes.Count(segment.Buf, []byte{0}) == len(segment.Buf), "a buffer was touched after its read ended")
		}
	}
}
