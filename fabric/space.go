package fabric

import (
	"context"
	"errors"

	"github.com/weft-fabric/weft/internal/engine"
)

// A Tag labels a message. All 64 bits are the user's.
type Tag uint64

// AnyTag is the [Match.Ignore] that matches every tag.
const AnyTag = ^Tag(0)

// An Envelope is what a message has beside its bytes.
type Envelope struct {
	Tag  Tag
	Data uint64 // arrives in [Status.Data], and is not matched
}

// A Match selects messages: those whose tag equals Tag in every bit that is
// clear in Ignore.
type Match struct {
	From        *Peer // nil: any peer
	Tag, Ignore Tag
}

// A Space is a separate world of tags, such as a runtime needs for each of its
// communicators. Messages sent in one match only receives in the same one. The
// methods of Endpoint and Peer use the default space, and those here are
// otherwise the same. A Space is a small value that may be copied.
type Space struct {
	engine *engine.Endpoint
	id     uint64
	role   engine.Role
}

const defaultSpace = 0

// Space returns the space with this name, which is the same on every endpoint
// without any exchange. The empty name is the default space. It always takes
// messages, and needs no closing.
func (e *Endpoint) Space(name string) Space {
	if name == "" {
		return Space{engine: e.engine, id: defaultSpace}
	}
	return e.space(name, engine.NamedSpace)
}

// OpenSpace returns a space that takes messages only from now until its Close. It is
// the one that other endpoints open by this name, and not the one that Space returns.
// While it is not open here, a small message for it is dropped, and a large or
// synchronous one fails at its sender with [ErrPeerClosed].
func (e *Endpoint) OpenSpace(name string) Space {
	s := e.space(name, engine.OpenedSpace)
	e.engine.OpenSpace(s.id)
	return s
}

// RemoteSpace is for sending to the space that peers open by this name. It does not open it here.
func (e *Endpoint) RemoteSpace(name string) Space { return e.space(name, engine.OpenedSpace) }

func (e *Endpoint) space(name string, kind uint64) Space {
	id := engine.SpaceID(name, kind)
	e.labels.addSpace(id, name)
	return Space{engine: e.engine, id: id}
}

// Close closes a space from [Endpoint.OpenSpace], which then costs no memory. Its waiting
// messages are refused as later ones are, and its receives and probes fail with
// [ErrClosed]. Sends in it carry on.
func (s Space) Close() error {
	if s.id&engine.SpaceKindMask != engine.OpenedSpace {
		return &OpError{Op: "close space", Err: errors.New("only a space from OpenSpace can be closed")}
	}
	s.engine.CloseSpace(s.id)
	return nil
}

// Background returns the same space, for a library's own goroutines. An error that they
// get through it does not count as telling the program that a peer has ended, so
// [Endpoint.Close] still reports what that peer missed, and any send that failed.
func (s Space) Background() Space {
	s.role = engine.Background
	return s
}

// Expendable is Background for messages that matter only while their receiver lives.
// Close gives those still pending half a second, and does not report their loss.
func (s Space) Expendable() Space {
	s.role = engine.Expendable
	return s
}

// Send is [Peer.Send] in this space.
func (s Space) Send(ctx context.Context, to *Peer, tag Tag, data []byte) error {
	if s.role == engine.Foreground || ctx.Err() != nil {
		return to.inner().Send(ctx, s.id, uint64(tag), data)
	}
	_, err := s.PostSend(to, tag, data).Wait(ctx)
	return err
}

// PostSend is [Peer.PostSend] in this space.
func (s Space) PostSend(to *Peer, tag Tag, data []byte) Request {
	if s.role == engine.Foreground {
		return Request{to.inner().PostSend(s.id, uint64(tag), data)}
	}
	return Request{to.inner().PostSendAs(s.role, s.id, uint64(tag), data, false)}
}

// PostSendSync is [Peer.PostSendSync] in this space.
func (s Space) PostSendSync(to *Peer, tag Tag, data []byte) Request {
	return Request{to.inner().PostSendAs(s.role, s.id, uint64(tag), data, true)}
}

// PostSendv is [Peer.PostSendv] in this space.
func (s Space) PostSendv(to *Peer, envelope Envelope, parts ...[]byte) Request {
	return Request{to.inner().PostSendv(s.role, s.id, uint64(envelope.Tag), envelope.Data, parts)}
}

// PostSendvSync is PostSendv, but completes only once a receive has the message.
func (s Space) PostSendvSync(to *Peer, envelope Envelope, parts ...[]byte) Request {
	return Request{to.inner().PostSendvSync(s.role, s.id, uint64(envelope.Tag), envelope.Data, parts)}
}

// PostRecvv is [Endpoint.PostRecvv] in this space.
func (s Space) PostRecvv(m Match, parts ...[]byte) Request {
	return Request{s.engine.PostRecvv(s.role, s.selector(m), parts)}
}

// Discard is [Endpoint.Discard] in this space.
func (s Space) Discard(m Match) Request { return Request{s.engine.Discard(s.role, s.selector(m))} }

// Recv is [Endpoint.Recv] in this space.
func (s Space) Recv(ctx context.Context, m Match, buf []byte) (Status, error) {
	if s.role == engine.Foreground && m.Ignore == 0 {
		if n, ok := s.engine.TryRecv(ctx, s.selector(m), buf); ok {
			return Status{From: m.From, Tag: m.Tag, Len: n, Size: n}, nil
		}
	}
	status, err := s.engine.RecvAs(ctx, s.role, s.selector(m), buf)
	return statusOf(&status), err
}

// PostRecv is [Endpoint.PostRecv] in this space.
func (s Space) PostRecv(m Match, buf []byte) Request {
	if s.role == engine.Foreground {
		return Request{s.engine.PostRecv(s.selector(m), buf)}
	}
	return Request{s.engine.PostRecvAs(s.role, s.selector(m), buf)}
}

// Peek is [Endpoint.Peek] in this space.
func (s Space) Peek(m Match) (Status, bool) {
	status, ok := s.engine.Peek(s.selector(m))
	return statusOf(&status), ok
}

// Probe is [Endpoint.Probe] in this space.
func (s Space) Probe(ctx context.Context, m Match) (Status, error) {
	status, err := s.engine.Probe(ctx, s.role, s.selector(m))
	return statusOf(&status), err
}

// Claim is [Endpoint.Claim] in this space.
func (s Space) Claim(ctx context.Context, m Match) (*Message, error) {
	claim, status, err := s.engine.Claim(ctx, s.role, s.selector(m))
	if err != nil {
		return nil, err
	}
	return &Message{statusOf(&status), claim}, nil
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
	return statusOf(&status), err
}

// PostRecvv starts a Recv into the parts in order.
func (m *Message) PostRecvv(parts ...[]byte) Request { return Request{m.claim.PostRecvv(parts)} }

// Discard drops the message. To its sender, it has been received.
func (m *Message) Discard() { m.claim.Discard() }
