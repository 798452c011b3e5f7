package fabric

import (
	"context"
	"crypto/sha256"
	"encoding/binary"

	"github.com/weft-fabric/weft/internal/engine"
)

// A Tag labels a message. All 64 bits are the user's.
type Tag uint64

// AnyTag is the [Match.Ignore] that matches every tag.
const AnyTag = ^Tag(0)

// A Match selects messages: those whose tag equals Tag in every bit that is
// clear in Ignore.
type Match struct {
	From        *Peer // nil: any peer
	Tag, Ignore Tag
}

// A Space is a separate world of tags, such as a runtime needs for each of its
// communicators. Messages sent in one match only receives in the same one. The
// methods of Endpoint and Peer use the default space, and those here are
// otherwise the same. A Space is a small value that needs no closing.
type Space struct {
	engine *engine.Endpoint
	id     uint64
}

const defaultSpace = 0

// Space returns the space with this name, which is the same on every endpoint
// without any exchange. The empty name is the default space.
func (e *Endpoint) Space(name string) Space {
	if name == "" {
		return Space{e.engine, defaultSpace}
	}
	sum := sha256.Sum256([]byte(name))
	id := binary.LittleEndian.Uint64(sum[:]) | 1
	e.spaces.add(id, name)
	return Space{e.engine, id}
}

// Send is [Peer.Send] in this space.
func (s Space) Send(ctx context.Context, to *Peer, tag Tag, data []byte) error {
	return to.inner().Send(ctx, s.id, uint64(tag), data)
}

// PostSend is [Peer.PostSend] in this space.
func (s Space) PostSend(to *Peer, tag Tag, data []byte) Request {
	return Request{to.inner().PostSend(s.id, uint64(tag), data)}
}

// PostSendSync is [Peer.PostSendSync] in this space.
func (s Space) PostSendSync(to *Peer, tag Tag, data []byte) Request {
	return Request{to.inner().PostSendSync(s.id, uint64(tag), data)}
}

// Recv is [Endpoint.Recv] in this space.
func (s Space) Recv(ctx context.Context, m Match, buf []byte) (Status, error) {
	status, err := s.engine.Recv(ctx, s.selector(m), buf)
	return statusOf(status), err
}

// PostRecv is [Endpoint.PostRecv] in this space.
func (s Space) PostRecv(m Match, buf []byte) Request {
	return Request{s.engine.PostRecv(s.selector(m), buf)}
}

// Peek is [Endpoint.Peek] in this space.
func (s Space) Peek(m Match) (Status, bool) {
	status, ok := s.engine.Peek(s.selector(m))
	return statusOf(status), ok
}

// Probe is [Endpoint.Probe] in this space.
func (s Space) Probe(ctx context.Context, m Match) (Status, error) {
	status, err := s.engine.Probe(ctx, s.selector(m))
	return statusOf(status), err
}

// Claim is [Endpoint.Claim] in this space.
func (s Space) Claim(ctx context.Context, m Match) (*Message, error) {
	claim, status, err := s.engine.Claim(ctx, s.selector(m))
	if err != nil {
		return nil, err
	}
	return &Message{statusOf(status), claim}, nil
}

func (s Space) selector(m Match) engine.Selector {
	return engine.Selector{From: m.From.inner(), Space: s.id, Tag: uint64(m.Tag), Ignore: uint64(m.Ignore)}
}

// A Message has been claimed and no other receive can see it. It counts against
// the sender's budget until it is received or discarded.
type Message struct {
	Status // Len is the length of buffer that it needs
	claim  *engine.Claim
}

// Recv receives the message into buf. If ctx ends first, the message stays
// claimed. If its sender cancelled it meanwhile, the error is [ErrWithdrawn].
func (m *Message) Recv(ctx context.Context, buf []byte) (Status, error) {
	status, err := m.claim.Recv(ctx, buf)
	return statusOf(status), err
}

// Discard drops the message. To its sender, it has been received.
func (m *Message) Discard() { m.claim.Discard() }
