package fabrictest

import (
	"cmp"
	"encoding/binary"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A strictSink is one end of a strictHost's connection. The frames that it sends describe
// themselves, so the other end checks each on arrival. It scribbles on every buffer as
// soon as the contract allows.
type strictSink struct {
	t      *testCase
	host   *strictHost
	conn   provider.Conn
	up     bool
	down   error
	closed bool

	stream  uint32 // marks our frames
	sent    int
	refused bool                // Writable is owed
	loans   map[uint64][][]byte // the bodies that the Conn has borrowed, by token

	peerStream uint32 // marks the other end's frames
	arrivals   []int  // their numbers, in order of arrival
	highest    int    // of those, or -1
	seen       map[int]bool
	onFrame    func()                       // runs inside Frame, after the checks
	rawFrame   func(*provider.Head, []byte) // replaces the checks

	landings map[int]*[]byte       // the bodies of lent frames that are arriving, by number
	discards func(number int) bool // which lent frames to answer with nil

	exposed []byte // the latest
	copies  map[uint64]*directCopy
}

var lastStream atomic.Uint32

func newStrictSink(h *strictHost) *strictSink {
	return &strictSink{
		t: h.t, host: h, stream: lastStream.Add(1), highest: -1,
		loans: map[uint64][][]byte{}, seen: map[int]bool{}, landings: map[int]*[]byte{}, copies: map[uint64]*directCopy{},
	}
}

// A stamp is the content of a test frame's head.
type stamp struct {
	stream       uint32
	number, size int
}

const stampSize = 12

func (s stamp) id() int { return int(s.stream%1000)*1000 + s.number }

func (s stamp) head() *provider.Head {
	var head provider.Head
	binary.LittleEndian.PutUint32(head[0:], s.stream)
	binary.LittleEndian.PutUint32(head[4:], uint32(s.number))
	binary.LittleEndian.PutUint32(head[8:], uint32(s.size))
	copy(head[stampSize:], noiseFor(s.id()+s.size%997, provider.HeadSize-stampSize))
	return &head
}

func (s *strictSink) readStamp(head *provider.Head) (read stamp, intact bool) {
	read = stamp{
		stream: binary.LittleEndian.Uint32(head[0:]),
		number: int(binary.LittleEndian.Uint32(head[4:])),
		size:   int(binary.LittleEndian.Uint32(head[8:])),
	}
	intact = read.size <= maxPayload && *head == *read.head()
	if !intact {
		s.t.flagf("a frame arrived with a changed head: %x", head[:])
	}
	return read, intact
}

func (s *strictSink) nextFrame(size int) (*provider.Head, []byte) {
	next := stamp{s.stream, s.sent, size}
	return next.head(), payload(next.id(), size)
}

// trySend sends frames of these sizes until one is refused, and counts those that were
// taken. It does not flush.
func (s *strictSink) trySend(sizes ...int) int {
	for i, size := range sizes {
		head, body := s.nextFrame(size)
		taken := s.count(s.conn.Send(head, body))
		scribble(head[:])
		scribble(body)
		if !taken {
			return i
		}
	}
	return len(sizes)
}

func (s *strictSink) tryLend(size int, token uint64) bool {
	head, body := s.nextFrame(size)
	taken := s.count(s.conn.(provider.Lender).Lend(head, body, token))
	scribble(head[:])
	if taken {
		s.loans[token] = append(s.loans[token], body)
	} else {
		scribble(body)
	}
	return taken
}

func (s *strictSink) endLoan(token uint64) {
	for _, body := range s.loans[token] {
		scribble(body)
	}
	delete(s.loans, token)
}

func (s *strictSink) count(taken bool) bool {
	if taken {
		s.sent++
	} else {
		s.refused = true
	}
	return taken
}

func (s *strictSink) close() {
	if s.closed {
		return
	}
	s.closed = true
	s.conn.Close()
	for token := range s.loans {
		s.endLoan(token)
	}
}

// called checks what holds for every event but CopyDone.
func (s *strictSink) called(method string) bool {
	if !s.host.called(method) {
		return false
	}
	switch {
	case s.closed:
		s.t.flagf("%s was called after Close", method)
	case s.down != nil:
		s.t.flagf("%s was called after Down", method)
	case s.up && method == "Up":
		s.t.flagf("Up was called on a Conn that was up already, or accepted")
	case !s.up && method != "Up" && method != "Down":
		s.t.flagf("%s was called before Up", method)
	default:
		return true
	}
	return false
}

func (s *strictSink) Up() {
	if s.called("Up") {
		s.up = true
	}
}

func (s *strictSink) Writable() {
	if s.called("Writable") {
		s.refused = false
	}
}

func (s *strictSink) Down(err error) {
	if s.called("Down") {
		s.down = err
		if err == nil {
			s.t.flagf("Down was called with no error")
		}
	}
}

func (s *strictSink) Frame(head *provider.Head, body []byte) {
	if !s.called("Frame") {
		return
	}
	if s.rawFrame != nil {
		s.rawFrame(head, body)
		return
	}
	stamp, intact := s.readStamp(head)
	if !intact {
		return
	}
	s.arrive(stamp)
	if s.onFrame != nil {
		s.onFrame() // first, since what it sends must not disturb this frame
	}
	if err := compare(body, stamp.id(), stamp.size); err != nil {
		s.t.flagf("the body of frame %d %v", stamp.number, err)
	}
}

func (s *strictSink) arrive(stamp stamp) {
	if len(s.arrivals) == 0 {
		s.peerStream = stamp.stream
	}
	switch {
	case stamp.stream != s.peerStream:
		s.t.flagf("frames from two connections arrived on one")
	case s.seen[stamp.number]:
		s.t.flagf("frame %d arrived twice", stamp.number)
	}
	s.seen[stamp.number] = true
	s.arrivals, s.highest = append(s.arrivals, stamp.number), max(s.highest, stamp.number)
}

func (s *strictSink) discarded(number int) bool { return s.discards != nil && s.discards(number) }

func (s *strictSink) Landing(head *provider.Head, size, offset int) []byte {
	if !s.called("Landing") {
		return nil
	}
	stamp, intact := s.readStamp(head)
	if intact && (size != stamp.size || offset < 0 || offset > size) {
		s.t.flagf("Landing gave size %d and offset %d for a frame of %d bytes", size, offset, stamp.size)
		return nil
	}
	if !intact || s.discarded(stamp.number) {
		return nil
	}
	if s.landings[stamp.number] == nil {
		s.landings[stamp.number] = new(make([]byte, size))
	}
	s.host.landing = s.landings[stamp.number]
	return (*s.host.landing)[offset:]
}

func (s *strictSink) Landed(head *provider.Head, size int) {
	if !s.called("Landed") {
		return
	}
	stamp, intact := s.readStamp(head)
	if !intact {
		return
	}
	s.arrive(stamp)
	body := cmp.Or(s.landings[stamp.number], new([]byte))
	delete(s.landings, stamp.number)
	if size != stamp.size {
		s.t.flagf("Landed gave size %d for a frame of %d bytes", size, stamp.size)
	} else if err := compare(*body, stamp.id(), size); err != nil && !s.discarded(stamp.number) {
		s.t.flagf("the body of lent frame %d %v", stamp.number, err)
	}
}

// A directCopy is a Direct.Read or a DirectWriter.Write.
type directCopy struct {
	buf  []byte
	done bool
	err  error
	got  []byte // buf as CopyDone found it; buf itself is then scribbled on
}

// expectCopy prepares for the CopyDone of a read into buf, or a write from it.
func (s *strictSink) expectCopy(buf []byte) (token uint64) {
	token = 1<<63 | uint64(len(s.copies)) // it has 64 bits, and none of them is the provider's
	s.copies[token] = &directCopy{buf: buf}
	return token
}

func (s *strictSink) CopyDone(token uint64, err error) {
	if !s.host.called("CopyDone") {
		return
	}
	c := s.copies[token]
	if c == nil || c.done {
		s.t.flagf("CopyDone was called twice, or for no Read, with token %d", token)
		return
	}
	c.done, c.err, c.got = true, err, s.t.release(c.buf)
}
