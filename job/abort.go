package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// A member that waits in a collective always gets one of three things: the message, the
// engine's error if the sender has ended, or an abort. A member that fails sends an abort
// directly to all that could be waiting for it, so this holds however many die. Receivers
// also forward it at once, so that nobody waits for a member that is busy elsewhere.
//
// Deaths are not monitored. The first member that needs a dead one detects it.

// noSeq is the abortSeq of a group that is not broken.
const noSeq = math.MaxUint64

// An abort fails the collective with this sequence number and all later ones. Earlier
// ones, which slower members may still be in, are not affected.
type abort struct {
	seq    uint64
	member int // the one that failed
	cause  cause
	detail error // nil unless this member knows more than the cause says

	// unforwarded marks one from a noticeLeft. Most groups close with no collective to fail, so
	// it is passed on only when another member may be waiting.
	unforwarded bool
}

// handleNotice acts on a notice about this group.
func (g *Group) handleNotice(n receivedNotice) {
	a := abort{seq: n.Number, member: int(n.Member), cause: n.Cause}
	if n.Kind == noticeAbandoned {
		g.subgroups.abandoned(groupID(n.Number), int(n.Member))
		return
	}
	if n.Kind == noticeShrink {
		g.shrinks.handle(n)
		return
	}
	if a.member < 0 || a.member >= g.coll.size || a.cause == causeClosedHere {
		return
	}
	switch n.Kind {
	case noticeAbort:
		if a.cause == causeRevoked {
			g.revoke(a, g.coll.cube.neighbours()) // in case the first sender dies part-way
			return
		}
		g.spreadAbort(a)
		if a.cause == causeTimeout && len(n.body) > 0 {
			from, _ := g.members.find(n.from)
			g.coll.arrivals.Load().merge(from, n.body)
		}
	case noticeLeft:
		g.members.list[a.member].left.Store(true)
		g.waiters.cancel(a.member)
		if g.takers.lacks(a.member) {
			a.seq = 0
		}
		a.unforwarded = true
		g.coll.recordAbort(a)
		g.shrinks.passOnNews()
	case noticeContact:
		from, found := g.members.find(n.from) // from now on, Close tells it
		g.takers.add(from)
		// One that is taken to have left is told nothing more, and so must not wait for this one.
		if g.closed.Load() || found && g.members.list[from].left.Load() {
			g.process.notices.answerClosed(n)
		}
	}
}

// spreadAbort records an abort, and passes it to the neighbours if it is new. If it is not,
// they may still lack the one that holds.
func (g *Group) spreadAbort(a abort) {
	news := g.coll.recordAbort(a)
	if news {
		g.notify(g.coll.cube.neighbours(), g.noticeOf(noticeAbort, a), nil)
	} else {
		g.forwardClosing()
	}
}

// forwardClosing passes on the group's abort, once, if it came from a noticeLeft.
func (g *Group) forwardClosing() {
	t := &g.coll
	t.mu.Lock()
	a := t.abort
	t.abort.unforwarded = false
	t.mu.Unlock()
	if a.unforwarded {
		g.notify(t.cube.neighbours(), g.noticeOf(noticeAbort, a), nil)
	}
}

func (g *Group) noticeOf(kind noticeKind, a abort) notice {
	return notice{Kind: kind, Cause: a.cause, Member: int32(a.member), About: g.id, Number: a.seq}
}

// notify sends a notice to other members, once each, unless they have left.
func (g *Group) notify(members []int, n notice, body []byte) {
	for _, peer := range g.otherPeers(members) {
		g.process.notices.send(peer, n, body)
	}
}

func (g *Group) otherPeers(members []int) (peers []*fabric.Peer) {
	for _, member := range slices.Compact(slices.Sorted(slices.Values(members))) {
		if member == g.coll.me || g.members.list[member].left.Load() {
			continue
		}
		if peer, err := g.members.peer(member); err == nil { // an error means that the endpoint is closing
			peers = append(peers, peer)
		}
	}
	return peers
}

// recordAbort records an abort and cancels the running collective if that is affected. It
// reports whether the abort was new.
func (t *collectiveState) recordAbort(a abort) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.cause == causeTimeout && t.arrivals.Load() == nil {
		phase := t.phase.Load()
		if t.failed.Load() {
			phase |= 1 // it made the call that failed
		}
		t.arrivals.Store(startArrivalCheck(t.group, a, phase))
	}
	if a.seq >= t.abortSeq.Load() && a.cause != causeClosedHere {
		return false
	}
	t.abort = a
	t.abortSeq.Store(a.seq)
	if t.pending.seq >= a.seq {
		t.pending.send.Cancel()
		t.pending.recv.Cancel()
	}
	return true
}

// setPending lets an abort cancel the requests. They are never cleared, since cancelling a
// stale request does nothing.
func (c *call) setPending(send, recv fabric.Request) {
	c.mu.Lock()
	c.pending.seq, c.pending.send, c.pending.recv = c.seq, send, recv
	c.mu.Unlock()
	if c.seq >= c.abortSeq.Load() {
		send.Cancel()
		recv.Cancel()
	}
}

func (c *call) failFromAbort() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failAs(c.abort.member, c.abort.cause, cmp.Or(c.abort.detail, c.abort.cause.err()))
}

// failReceive fails the call for a receive that failed or brought the wrong message.
func (c *call) failReceive(from int, status fabric.Status, wanted int, err error) {
	theirs := signature(status.Tag)
	switch {
	case err != nil && !errors.Is(err, fabric.ErrTruncated):
		c.failWith(from, err)
	case theirs.kind() == kindAbort:
		why := cause(theirs.length())
		c.failAs(min(theirs.root(), c.size-1), why, why.err())
	case theirs == c.signature:
		c.failLength(from, status.Size, wanted)
	default:
		c.fail(c.me, fmt.Errorf("%w: it called %v, and %s %v", ErrMismatch, c.signature, c.group.describe(from), theirs))
	}
}

func (c *call) failLength(from, sent, wanted int) {
	c.fail(c.me, fmt.Errorf("%w: it expects %d bytes from %s, which sends %d", ErrMismatch, wanted, c.group.describe(from), sent))
}

// failSend fails the call for a send that failed. The endpoint counts that error as
// reported, so a loss is added to any earlier error of the call.
func (c *call) failSend(to int, err error) {
	c.failWith(to, err)
	if errors.Is(err, fabric.ErrPeerLost) && (c.failedMember != to || !errors.Is(c.err, fabric.ErrPeerLost)) {
		c.err = fmt.Errorf("%w; also, %s: %w", c.err, c.group.describe(to), unwrapOp(err))
	}
}

// failWith fails the call for an operation with a member. An abort takes precedence.
func (c *call) failWith(member int, err error) {
	err = unwrapOp(err)
	switch {
	case c.seq >= c.abortSeq.Load():
		c.failFromAbort() // it may be why the member left
	case interrupted(c.ctx, err):
		err = contextError(c.ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			c.failAs(c.me, causeTimeout, err)
		}
		c.fail(c.me, err)
	case errors.Is(err, fabric.ErrClosed):
		c.fail(c.me, err)
	default:
		c.fail(member, err)
	}
}

func (c *call) endInFailure() error {
	op := kindNames[c.signature.kind()]
	if !c.entered {
		return &fabric.OpError{Op: op, Err: c.err}
	}
	defer c.phase.Store(2 * c.seq)
	if c.broken == nil {
		c.broken = c.breakGroup()
	}
	if c.group.stopped() && !errors.Is(c.err, fabric.ErrPeerLost) {
		return &fabric.OpError{Op: op, Err: fabric.ErrClosed}
	}
	if c.cause == causeOf(fabric.ErrPeerLost) || c.cause == causeClosed && c.group == c.group.process.world {
		c.group.members.reportEnd(c.failedMember)
	}
	return &fabric.OpError{Op: op, Err: c.broken}
}

// breakGroup sends the abort twice to all that could be waiting for this member. The
// notice also cancels their sends. The message in the collective's space is read before
// the error that says that this process has closed.
func (c *call) breakGroup() *BrokenError {
	g, a := c.group, abort{seq: c.seq, member: c.failedMember, cause: c.cause}
	if a.cause == causeClosedHere {
		a.cause = causeClosed
	}
	c.failed.Store(true)
	c.recordAbort(a)
	partners := c.cube.neighbours()
	if c.offCubePeers != nil {
		partners = append(partners, c.offCubePeers(c.me, c.size, c.signature.root())...)
	}
	g.notify(partners, g.noticeOf(noticeAbort, a), nil)
	if c.setup == nil {
		for _, peer := range g.otherPeers(partners) {
			post(c.space.Expendable(), peer, fabric.Tag(sign(kindAbort, 0, a.member, int(a.cause))), nil)
		}
	}
	var missing []int
	if a.cause == causeTimeout {
		missing = c.arrivals.Load().missing(c.seq)
	}
	if c.setup != nil {
		c.setup.abandon(g, a, missing)
	}
	return g.newBrokenError(c.failedMember, missing, c.err)
}
