package fabrictest

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A testConn is one end of a testPort's connection, and that Conn's strict Sink. The
// frames that it sends describe themselves, so the other end checks each on
// arrival.
type testConn struct {
	port   *testPort
	conn   provider.Conn
	up     bool
	down   error
	closed bool

	stream    uint32 // marks our frames
	sent      int
	refused   bool // Writable is owed
	scribbles bool // reuse the head and body as soon as Send returns

	peerStream uint32 // marks the other end's frames
	arrivals   []int  // their numbers, in order of arrival
	seen       map[int]bool
	onFrame    func()                       // runs inside Frame, after the checks
	rawFrame   func(*provider.Head, []byte) // replaces the checks

	landings landings[int]
	discards func(number int) bool // which lent frames to answer with nil
	reads    map[uint64]*directOp
}

// A stamp is the content of a test frame's head.
type stamp struct {
	stream       uint32
	number, size int
}

const stampSize = 12

var lastStream atomic.Uint32

func (s stamp) id() int { return int(s.stream%1000)*1000 + s.number }

func (s stamp) head() *provider.Head {
	var head provider.Head
	binary.LittleEndian.PutUint32(head[0:], s.stream)
	binary.LittleEndian.PutUint32(head[4:], uint32(s.number))
	binary.LittleEndian.PutUint32(head[8:], uint32(s.size))
	copy(head[stampSize:], noiseFor(s.id()+s.size%997, provider.HeadSize-stampSize))
	return &head
}

func (e *testConn) nextStamp(size int) stamp {
	if e.stream == 0 {
		e.stream = lastStream.Add(1)
	}
	return stamp{e.stream, e.sent, size}
}

func (e *testConn) readStamp(head *provider.Head) (s stamp, intact bool) {
	s = stamp{
		stream: binary.LittleEndian.Uint32(head[0:]),
		number: int(binary.LittleEndian.Uint32(head[4:])),
		size:   int(binary.LittleEndian.Uint32(head[8:])),
	}
	intact = s.size <= maxPayload && *head == *s.head()
	if !intact {
		e.port.t.flagf("a frame arrived with a changed head: %x", head[:])
	}
	return s, intact
}

// trySend tries to send the next frame, and does not flush.
func (e *testConn) trySend(size int) bool {
	s := e.nextStamp(size)
	head, body := s.head(), payload(s.id(), size)
	taken := e.conn.Send(head, body)
	if e.scribbles {
		scribble(head[:])
		scribble(body)
	}
	return e.count(taken)
}

// trySendAll sends frames of these sizes until one is refused, and returns the sizes left.
func (e *testConn) trySendAll(sizes []int) (left []int) {
	far, isRemote := e.conn.(remoteConn)
	if !isRemote {
		for len(sizes) > 0 && e.trySend(sizes[0]) {
			sizes = sizes[1:]
		}
		return sizes
	}
	frames := make([]frame, len(sizes)) // in one call, since a call for each is slow
	for i, size := range sizes {
		s := e.nextStamp(size)
		s.number += i
		frames[i] = frame{Head: *s.head(), Body: noiseFor(s.id(), size)}
	}
	taken := connSend(far, frames)
	e.sent += taken
	e.refused = e.refused || taken < len(sizes)
	return sizes[taken:]
}

func (e *testConn) count(taken bool) bool {
	if taken {
		e.sent++
	} else {
		e.refused = true
	}
	return taken
}

// sendOrWait repeats try after each Writable, until the Conn takes the frame.
func (e *testConn) sendOrWait(try func() bool, ports ...*testPort) {
	t := e.port.t
	for e.refused || !try() {
		e.conn.Flush()
		t.drive("Writable after a refusal", func() bool {
			t.ok(e.down, "the connection went down")
			return !e.refused
		}, ports...)
	}
}

// batchSize is how many frames of a long series go to trySendAll at once.
const batchSize = 32

// transfer sends frames of these sizes, and waits for all that were ever sent.
func (e *testConn) transfer(to *testConn, sizes ...int) {
	for batch := range slices.Chunk(sizes, batchSize) {
		e.sendOrWait(func() bool {
			batch = e.trySendAll(batch)
			return len(batch) == 0
		}, e.port, to.port)
	}
	e.conn.Flush()
	e.deliver(to)
}

func (e *testConn) deliver(to *testConn) {
	t := e.port.t
	t.drive("every frame that was taken to arrive", func() bool {
		t.ok(to.down, "the connection went down")
		return len(to.arrivals) >= e.sent
	}, e.port, to.port)
	for _, number := range to.arrivals {
		if number >= e.sent {
			t.failf("frame %d arrived, though it was refused", number)
		}
	}
}

// fill sends until the Conn refuses, while the other side does not poll.
func (e *testConn) fill(size int) { e.fillInBatches(size, min(batchSize, 1+(1<<20)/max(size, 1))) }

func (e *testConn) fillInBatches(size, perFlush int) {
	batch := slices.Repeat([]int{size}, perFlush)
	for taken := 0; len(e.trySendAll(batch)) == 0; taken += len(batch) * (size + provider.HeadSize) {
		e.port.t.require(taken < 128<<20, "Send took 128 MiB for a peer that reads nothing")
		e.conn.Flush()
	}
	e.conn.Flush()
}

func (e *testConn) close() {
	if !e.closed {
		e.closed = true
		e.conn.Close()
	}
}

// maxBody is the largest frame that the rules send.
func (e *testConn) maxBody() int { return min(e.port.traits.MaxBody, maxPayload) }

// called checks what holds for every event but CopyDone.
func (e *testConn) called(method string) bool {
	t := e.port.t
	if !e.port.called(method) {
		return false
	}
	switch {
	case e.closed:
		t.flagf("%s was called after Close", method)
	case e.down != nil:
		t.flagf("%s was called after Down", method)
	case e.up && method == "Up":
		t.flagf("Up was called on a Conn that was up already, or accepted")
	case !e.up && method != "Up" && method != "Down":
		t.flagf("%s was called before Up", method)
	default:
		return true
	}
	return false
}

func (e *testConn) Up() {
	if e.called("Up") {
		e.up = true
	}
}

func (e *testConn) Writable() {
	if e.called("Writable") {
		e.refused = false
	}
}

func (e *testConn) Down(err error) {
	if e.called("Down") {
		e.down = err
		if err == nil {
			e.port.t.flagf("Down was called with no error")
		}
	}
}

func (e *testConn) Frame(head *provider.Head, body []byte) {
	if !e.called("Frame") {
		return
	}
	if e.rawFrame != nil {
		e.rawFrame(head, body)
		return
	}
	s, intact := e.readStamp(head)
	if !intact {
		return
	}
	e.arrive(s)
	if e.onFrame != nil {
		e.onFrame() // first, since what it sends must not disturb this frame
	}
	if err := compare(body, s.id(), s.size); err != nil {
		e.port.t.flagf("the body of frame %d %v", s.number, err)
	}
}

func (e *testConn) arrive(s stamp) {
	if e.seen == nil {
		e.seen, e.peerStream = map[int]bool{}, s.stream
	}
	switch {
	case s.stream != e.peerStream:
		e.port.t.flagf("frames from two connections arrived on one")
	case e.seen[s.number]:
		e.port.t.flagf("frame %d arrived twice", s.number)
	}
	e.seen[s.number] = true
	e.arrivals = append(e.arrivals, s.number)
}

func (e *testConn) Landing(head *provider.Head, size, offset int) []byte {
	if !e.called("Landing") {
		return nil
	}
	s, intact := e.readStamp(head)
	if intact && (size != s.size || offset < 0 || offset > size) {
		e.port.t.flagf("Landing gave size %d and offset %d for a frame of %d bytes", size, offset, s.size)
		return nil
	}
	if !intact || e.discards != nil && e.discards(s.number) {
		return nil
	}
	if e.landings == nil {
		e.landings = landings[int]{}
	}
	return e.port.land(e.landings.of(s.number, size), offset)
}

func (e *testConn) Landed(head *provider.Head, size int) {
	if !e.called("Landed") {
		return
	}
	s, intact := e.readStamp(head)
	if !intact {
		return
	}
	e.arrive(s)
	body := e.landings.take(s.number)
	if size != s.size {
		e.port.t.flagf("Landed gave size %d for a frame of %d bytes", size, s.size)
	} else if err := compare(body, s.id(), size); err != nil && (e.discards == nil || !e.discards(s.number)) {
		e.port.t.flagf("the body of lent frame %d %v", s.number, err)
	}
}

// A directOp is a Direct.Read or a DirectWriter.Write.
type directOp struct {
	dst  []byte
	done bool
	err  error
	got  []byte // dst as CopyDone found it; dst itself is then scribbled on
}

func (e *testConn) CopyDone(token uint64, err error) {
	if !e.port.called("CopyDone") {
		return
	}
	r := e.reads[token]
	if r == nil || r.done {
		e.port.t.flagf("CopyDone was called twice, or for no Read, with token %d", token)
		return
	}
	r.done, r.err, r.got = true, err, bytes.Clone(r.dst)
	scribble(r.dst)
}
