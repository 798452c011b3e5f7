package engine

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/wire"
)

// A provider reports to a path by these methods, and by Frame in quick.go.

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
		t.peer.flushSoon()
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
	case wire.Stalled:
		p.end(fmt.Errorf("%w: it gave up sending to us: %w", ErrPeerLost, errOnlySmallFrames))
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
	return t.peer.landing(&h, size, offset)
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

// CopyDone implements provider.Sink.
func (t *path) CopyDone(token uint64, err error) { t.peer.onCopyDone(token, err) }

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
		p.greetingFailed(t, was, err)
	}
}
