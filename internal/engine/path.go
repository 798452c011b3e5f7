package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/fifo"
	"github.com/weft-fabric/weft/internal/mailbox"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

// maxOwed is more replies than an honest peer can be waiting for on one path.
const maxOwed = 4 * maxChunksInFlight

type stage uint8

const (
	established stage = iota
	dialling
	awaitingHello
	awaitingChallenge
	awaitingProof
	awaitingWelcome
	awaitingReady
	awaitingHangUp // we have had the last word
	closed
)

// A path is one connection, and the Sink for its events.
type path struct {
	e       *Endpoint
	port    *port
	conn    provider.Conn
	lender  provider.Lender // these five are conn, if it can
	direct  provider.Direct
	writer  provider.DirectWriter
	prober  provider.Prober
	mailbox mailbox.Conn

	stage     stage
	lossless  bool
	blocked   bool // until Writable
	unflushed bool
	owed      fifo.Queue[frame] // unsequenced frames that found it blocked

	greeting *greeting // until established
	peer     *Peer     // nil for a stranger
	route    *multirail.Route
	link     *link
	id       uint16 // the same at both ends; never zero

	health   failover.Health
	retiring bool
	deadline time.Duration // for the stage that it is in

	carried  failover.Seq // follows the last sequenced frame sent on it
	lane     multirail.Lane
	inFlight []span

	pullLane   multirail.Lane
	reads      int
	unreported uint64 // bytes read directly, of which the peer has not been told
	leases
}

func (pt *port) newPath(s stage) *path {
	return &path{e: pt.e, port: pt, stage: s, lossless: pt.traits.Lossless, greeting: new(greeting)}
}

func (t *path) attach(conn provider.Conn) {
	t.port.use()
	t.conn = conn
	t.direct, _ = conn.(provider.Direct)
	t.writer, _ = conn.(provider.DirectWriter)
	t.prober, _ = conn.(provider.Prober)
	if t.lossless {
		t.mailbox, _ = conn.(mailbox.Conn)
	}
	if t.port.traits.MaxLent > 0 {
		t.lender, _ = conn.(provider.Lender)
	}
}

func (t *path) working() bool { return t.stage == established && !t.health.Suspect() && !t.retiring }

// send puts a frame on an established path, if there is room.
func (t *path) send(h *wire.Header, body []byte) bool {
	return !t.blocked && t.took(t.conn.Send(t.stamp(h), body), body)
}

func (t *path) lend(h *wire.Header, body []byte, token uint64) bool {
	return !t.blocked && t.took(t.lender.Lend(t.stamp(h), body, token), body)
}

func (t *path) stamp(h *wire.Header) *provider.Head {
	if t.stage == established {
		h.Ack = uint32(t.peer.inbox.Next())
	}
	h.Encode(&t.e.head)
	return &t.e.head
}

func (t *path) took(ok bool, body []byte) bool {
	if !ok {
		t.blocked = true
		return false
	}
	t.unflushed = true
	if t.stage == established {
		t.peer.ackSent = t.peer.inbox.Next()
		t.link.BytesSent += uint64(len(body))
	}
	return true
}

// post sends an unsequenced frame now or later. It keeps the body.
func (t *path) post(h wire.Header, body []byte) {
	if t.stage == closed {
		return
	}
	if !t.send(&h, body) && t.owed.Len() < maxOwed {
		t.owed.Push(frame{h, body})
	}
	if t.stage == established {
		t.peer.soil()
	} else {
		t.flush()
	}
}

func (t *path) flush() {
	if t.unflushed {
		t.unflushed = false
		t.conn.Flush()
	}
}

// Writable implements provider.Sink.
func (t *path) Writable() {
	if t.stage == closed {
		return
	}
	t.blocked = false
	for t.owed.Len() > 0 && t.send(&t.owed.At(0).Header, t.owed.At(0).body) {
		t.owed.Pop()
	}
	if t.stage == established {
		t.peer.soil()
	} else {
		t.flush()
	}
}

func (t *path) onFrame(head *provider.Head, body []byte) {
	var h wire.Header
	h.Decode(head)
	if (t.stage != established || h.Kind.Handshake()) && !t.onHandshake(&h, body) {
		return
	}
	p := t.peer
	if p.onAck(h.Ack); p.err != nil {
		return
	}
	if h.Kind == wire.Bundle {
		t.onBundle(&h, body)
		return
	}
	t.link.BytesReceived += uint64(len(body))
	if h.Kind.Sequenced() {
		p.onSequenced(t, &h, body)
		return
	}
	switch h.Kind {
	case wire.Ack:
	case wire.Chunk:
		p.onChunk(t, &h, len(body), body)
	case wire.Pulled:
		t.link.BytesSent += h.A
		p.progressedAt = t.e.now
	case wire.ChunkAck:
		t.onChunkAck(&h)
	case wire.Ping:
		t.post(wire.Header{Kind: wire.Pong}, nil)
	case wire.Pong:
		t.onPong()
	case wire.Suspect:
		p.onSuspect(h.Path)
	case wire.Retire:
		t.retiring = true
		t.Down(errRetired)
	default:
		p.expel("it sent a " + h.Kind.String())
	}
}

// Landing implements provider.Sink.
func (t *path) Landing(head *provider.Head, size, offset int) []byte {
	var h wire.Header
	if !t.lentChunk(head, &h) {
		return nil
	}
	if dst := t.peer.landing(&h, size); dst != nil {
		return dst[offset:]
	}
	return nil
}

// Landed implements provider.Sink.
func (t *path) Landed(head *provider.Head, size int) {
	var h wire.Header
	if t.lentChunk(head, &h) {
		t.link.BytesReceived += uint64(size)
		t.peer.onChunk(t, &h, size, nil)
	}
}

// lentChunk decodes the head of a lent frame, and reports whether to take it.
func (t *path) lentChunk(head *provider.Head, h *wire.Header) bool {
	if h.Decode(head); h.Kind != wire.Chunk {
		t.Down(violation("it lent a " + h.Kind.String()))
		return false
	}
	return t.stage == established || t.onHandshake(h, nil)
}

// ReadDone implements provider.Sink.
func (t *path) ReadDone(token uint64, err error) { t.peer.onReadDone(token, err) }

// Down implements provider.Sink. The engine also calls it to give up on a path.
func (t *path) Down(err error) {
	was := t.stage
	if was == closed {
		return
	}
	t.close()
	if errors.Is(err, provider.ErrCorrupt) {
		err = fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	switch p := t.peer; {
	case p == nil:
		t.strangerLeft(was, err)
	case was == established:
		p.pathFailed(t, err)
	default:
		p.greetingFailed(t, err)
	}
}

// close lets go of the connection, which closes at the end of the pass.
func (t *path) close() {
	t.stage, t.blocked, t.unflushed = closed, true, false
	t.revokeWriting()
	if t.conn != nil {
		t.e.doomed = append(t.e.doomed, t.conn)
	}
	if p := t.peer; p != nil {
		p.paths, p.greetings = without(p.paths, t), without(p.greetings, t)
	} else {
		t.e.strangers = without(t.e.strangers, t)
	}
}

func without(paths []*path, t *path) []*path {
	if i := slices.Index(paths, t); i >= 0 {
		return slices.Delete(paths, i, i+1)
	}
	return paths
}
