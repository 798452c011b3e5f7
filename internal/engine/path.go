package engine

import (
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

	health        failover.Health
	establishedAt time.Duration
	retiring      bool
	deadline      time.Duration // for the stage that it is in

	carried  failover.Seq // follows the last sequenced frame sent on it
	lane     multirail.Lane
	inFlight []span

	pullLane   multirail.Lane
	reads      int
	unreported uint64 // bytes read directly, of which the peer has not been told
	leases
}

func (pt *port) newPath(s stage) *path {
	return &path{e: pt.e, port: pt, stage: s, lossless: pt.traits.Lossless, greeting: &greeting{startedAt: pt.e.now}}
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
		t.peer.flushSoon()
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
