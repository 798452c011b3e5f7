package job

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// No collective hangs, because a member that waits for another is always answered:
// by its message, by the engine if it has ended, or else by an alarm. A member that
// fails sends one straight to all who could be waiting for it, so this holds however
// many die. Those who hear an alarm also pass it on at once, which spares the rest a
// wait for members that are busy elsewhere.
//
// Nobody watches for deaths. A member that ends after its last collective harms no
// one, and one that ends before is missed by the first who needs it.

// never is the turn from which a healthy group's collectives fail.
const never = math.MaxUint64

// An alarm says that a collective cannot succeed, nor any after it. Earlier ones,
// which slower members may still be in, are not affected.
type alarm struct {
	turn   uint64
	member int // to blame
	cause  cause
}

// hear acts on a notice about this group.
func (g *Group) hear(n delivery) {
	a := alarm{turn: n.Number, member: int(n.Member), cause: n.Cause}
	if n.Kind == noticeAbandoned {
		g.subgroups.abandoned(groupID(n.Number), int(n.Member))
		return
	}
	if a.member < 0 || a.member >= g.team.size || a.cause == causeClosedHere {
		return
	}
	switch n.Kind {
	case noticeAlarm:
		news := g.team.raise(a)
		if news {
			g.tell(g.team.cube.neighbours(), n.notice, nil)
		}
		if a.cause == causeTimeout && len(n.body) > 0 {
			from, _ := g.members.find(n.from)
			g.team.attendance.Load().merge(from, n.body)
		}
	case noticeLeft:
		g.members.list[a.member].left.Store(true)
		g.waiters.cancel(a.member)
		g.team.raise(a)
	case noticeContact:
		g.members.find(n.from) // from now on, Close tells it
		if g.closed.Load() {
			g.process.board.answerClosed(n)
		}
	}
}

func (g *Group) noticeOf(kind noticeKind, a alarm) notice {
	return notice{Kind: kind, Cause: a.cause, Member: int32(a.member), About: g.id, Number: a.turn}
}

// tell sends a notice to other members, once each, unless they have left.
func (g *Group) tell(members []int, n notice, body []byte) {
	for _, peer := range g.otherPeers(members) {
		g.process.board.send(peer, n, body)
	}
}

func (g *Group) otherPeers(members []int) (peers []*fabric.Peer) {
	for _, member := range slices.Compact(slices.Sorted(slices.Values(members))) {
		if member == g.team.me || g.members.list[member].left.Load() {
			continue
		}
		if peer, err := g.members.peer(member); err == nil { // an error means that the endpoint is closing
			peers = append(peers, peer)
		}
	}
	return peers
}

// raise records an alarm and interrupts the collective that it dooms. It reports
// whether the alarm was news.
func (t *team) raise(a alarm) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.cause == causeTimeout && t.attendance.Load() == nil {
		clock := t.clock.Load()
		if t.failed.Load() {
			clock |= 1 // it made the call that failed
		}
		t.attendance.Store(startAttendance(t.group, a, clock))
	}
	if a.turn >= t.doomed.Load() && a.cause != causeClosedHere {
		return false
	}
	t.alarm = a
	t.doomed.Store(a.turn)
	if t.pending.turn >= a.turn {
		t.pending.send.Cancel()
		t.pending.recv.Cancel()
	}
	return true
}

// expose lets an alarm cancel the requests. They need no taking back, since
// cancelling a stale request does nothing.
func (c *call) expose(send, recv fabric.Request) {
	c.mu.Lock()
	c.pending.turn, c.pending.send, c.pending.recv = c.turn, send, recv
	c.mu.Unlock()
	if c.turn >= c.doomed.Load() {
		send.Cancel()
		recv.Cancel()
	}
}

func (c *call) heedAlarm() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failAs(c.alarm.member, c.alarm.cause, c.alarm.cause.err())
}

// failReceive explains a receive that failed, or brought the wrong message.
func (c *call) failReceive(from int, status fabric.Status, err error) {
	theirs := signature(status.Tag)
	switch {
	case err != nil && !errors.Is(err, fabric.ErrTruncated):
		c.failWith(from, err)
	case theirs.kind() == kindAlarm:
		why := cause(theirs.length())
		c.failAs(min(theirs.root(), c.size-1), why, why.err())
	default:
		c.fail(c.me, fmt.Errorf("%w: it called %v, and %s %v", ErrMismatch, c.signature, c.group.describe(from), theirs))
	}
}

// failSend explains a send that failed. The endpoint takes its error as told to the program,
// so a loss is added to whatever else has failed the call.
func (c *call) failSend(to int, err error) {
	c.failWith(to, err)
	if errors.Is(err, fabric.ErrPeerLost) && (c.culprit != to || !errors.Is(c.err, fabric.ErrPeerLost)) {
		c.err = fmt.Errorf("%w; also, %s: %w", c.err, c.group.describe(to), bare(err))
	}
}

// failWith explains an operation with a member that failed.
func (c *call) failWith(member int, err error) {
	err = bare(err)
	switch {
	case c.turn >= c.doomed.Load():
		c.heedAlarm() // it may be why the member left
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
	defer c.clock.Store(2 * c.turn)
	if c.broken == nil {
		c.broken = c.breakGroup()
	}
	closed := c.group.closed.Load() || c.group.process.lifetime.Err() != nil
	if closed && !errors.Is(c.err, fabric.ErrPeerLost) {
		return &fabric.OpError{Op: op, Err: fabric.ErrClosed}
	}
	if c.cause == causeOf(fabric.ErrPeerLost) || c.cause == causeClosed && c.group == c.group.process.world {
		c.group.members.reportEnd(c.culprit)
	}
	return &fabric.OpError{Op: op, Err: c.broken}
}

// breakGroup tells all who could be waiting for this member, twice. The notice ends their
// sends too. The message is sure to be read before the news that this process has closed.
func (c *call) breakGroup() *BrokenError {
	g, a := c.group, alarm{turn: c.turn, member: c.culprit, cause: c.cause}
	c.failed.Store(true)
	c.raise(a)
	partners := c.cube.neighbours()
	if c.strangers != nil {
		partners = append(partners, c.strangers(c.me, c.size, c.signature.root())...)
	}
	g.tell(partners, g.noticeOf(noticeAlarm, a), nil)
	if c.setup == nil {
		for _, peer := range g.otherPeers(partners) {
			post(c.space.Expendable(), peer, fabric.Tag(sign(kindAlarm, 0, a.member, int(a.cause))), nil)
		}
	}
	var missing []int
	if a.cause == causeTimeout {
		missing = c.attendance.Load().missing(c.turn)
	}
	if c.setup != nil {
		c.setup.abandon(g, a, missing)
	}
	return g.blame(c.culprit, missing, c.err)
}
