package job

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

// AnySource stands for every rank in a receive.
const AnySource = -1

// Status describes a message that was sent or received.
type Status struct {
	From int // the other rank: for a send, the receiver
	Tag  fabric.Tag
	Len  int // bytes placed in the buffer, or sent
}

// A Match selects messages: those from a rank, or [AnySource], whose tag equals
// Tag in every bit that is clear in Ignore.
type Match struct {
	From        int
	Tag, Ignore fabric.Tag
}

// Send sends data to a rank, as [fabric.Peer.Send] does: it returns when data is
// the caller's again, which for a large message is once it has been received.
func (g *Group) Send(ctx context.Context, to int, tag fabric.Tag, data []byte) error {
	if err := ctx.Err(); err != nil {
		return g.opError("send", noMember, err)
	}
	_, err := g.PostSend(to, tag, data).Wait(ctx)
	return err
}

// Recv receives the oldest message with this tag from a rank, or from [AnySource].
// A longer message fills into and gives [fabric.ErrTruncated]. A receive from a
// rank fails once that rank has ended and its messages have been received; one from
// AnySource carries on. If ctx ends first, no message is consumed.
func (g *Group) Recv(ctx context.Context, from int, tag fabric.Tag, into []byte) (Status, error) {
	if err := ctx.Err(); err != nil {
		return Status{From: from}, g.opError("receive", noMember, err)
	}
	return g.PostRecv(from, tag, into).Wait(ctx)
}

// PostSend starts a Send. The request owns data until its Wait returns.
func (g *Group) PostSend(to int, tag fabric.Tag, data []byte) Request {
	r := Request{group: g, op: "send"}
	peer := r.resolve(to)
	if r.postErr == nil && g.members.list[r.member].left.Load() {
		r.postErr = errLeft
	}
	if r.postErr != nil {
		return r
	}
	r.posted = g.messages.PostSend(peer, tag, data)
	return r
}

// PostRecv starts a Recv. The request owns into until its Wait returns.
func (g *Group) PostRecv(from int, tag fabric.Tag, into []byte) Request {
	return g.PostMatch(Match{From: from, Tag: tag}, into)
}

// PostMatch is PostRecv for more than one tag.
func (g *Group) PostMatch(m Match, into []byte) Request {
	r := Request{group: g, op: "receive", member: noMember}
	var peer *fabric.Peer
	switch {
	case m.From != AnySource:
		peer = r.resolve(m.From)
	case g.closed.Load():
		r.postErr = fabric.ErrClosed
	default:
		r.postErr = g.revokedError()
	}
	if r.postErr == nil {
		r.posted = g.messages.PostRecv(fabric.Match{From: peer, Tag: m.Tag, Ignore: m.Ignore}, into)
	}
	return r
}

// A Request is a posted send, receive or collective. Like a [fabric.Request], it is a small
// value whose outcome is given once.
//
// A collective cannot be withdrawn from the other members. So if one is cancelled, or the
// context of its Wait ends, the group is broken and every collective in flight fails.
type Request struct {
	group   *Group
	op      string
	member  int
	posted  fabric.Request
	postErr error // why it was never posted

	collective *postedCall // nil for a message
	serial     uint64      // the collective's, while the request is not stale
}

// resolve finds the peer that is a rank, or else sets postErr.
func (r *Request) resolve(rank int) (peer *fabric.Peer) {
	g := r.group
	r.member, r.postErr = g.member(rank)
	switch {
	case g.closed.Load():
		r.postErr = fabric.ErrClosed
	case g.revoked.Load() != nil:
		r.postErr = g.revokedError()
	case r.postErr == nil:
		g.announce(r.member)
		peer, r.postErr = g.members.peer(r.member)
	}
	return peer
}

// Wait returns the outcome. If ctx ends first, Wait cancels the operation and
// returns when its buffer is safe, with ctx's error unless it completed after all.
// A collective's Status is empty.
func (r Request) Wait(ctx context.Context) (Status, error) {
	g := r.group
	if g == nil {
		return Status{}, &fabric.OpError{Op: "wait", Err: fabric.ErrStale}
	}
	if r.collective != nil {
		return Status{}, g.coll.posted.wait(ctx, r.collective, r.serial)
	}
	status, err := fabric.Status{}, r.postErr
	if err == nil {
		status, err = g.await(ctx, waiter{r.posted, r.member, true})
	}
	member, from := r.member, AnySource
	if member == noMember {
		member, _ = g.members.find(status.From)
	}
	if member != noMember {
		from = member - g.far.first
	}
	if err != nil {
		err = g.opError(r.op, member, err)
	}
	return Status{From: from, Tag: status.Tag, Len: status.Len}, err
}

// Done makes progress and reports whether the operation has ended.
func (r Request) Done() bool {
	if r.collective != nil {
		return r.group.coll.posted.done(r.collective, r.serial)
	}
	if r.group != nil && (r.group.closedError(r.member) != nil || r.group.revoked.Load() != nil) {
		r.posted.Cancel()
	}
	return r.posted.Done()
}

// Cancel asks the operation to end early, and does not wait. Wait then gives
// [context.Canceled], unless the operation completed first.
func (r Request) Cancel() {
	if r.collective != nil {
		r.group.coll.posted.interrupt(r.collective, r.serial, context.Canceled)
		return
	}
	r.posted.Cancel()
}
