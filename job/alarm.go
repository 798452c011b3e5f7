package job

import (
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

// hear takes a notice from the switchboard.
func (g *Group) hear(n notice) {
	a := alarm{turn: n.Number, member: int(n.Member), cause: n.Cause}
	if a.member < 0 || a.member >= g.team.size || a.cause == causeClosedHere {
		return
	}
	switch n.Kind {
	case noticeAlarm:
		if g.team.raise(a) {
			g.tell(g.team.cube.neighbours(), noticeAlarm, a)
		}
	case noticeLeft:
		g.members.list[a.member].left.Store(true)
		g.waiters.cancel(a.member)
		g.largeSends.cancel(a.member)
		g.team.raise(a)
	}
}

// tell sends a notice to other members, once each, unless they have left.
func (g *Group) tell(members []int, kind noticeKind, a alarm) {
	for _, peer := range g.otherPeers(members) {
		g.process.board.send(peer, notice{Kind: kind, Cause: a.cause, Member: int32(a.member), About: g.id, Number: a.turn})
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
	c.fail(c.alarm.member, c.alarm.cause.err())
}

// failReceive explains a receive that failed, or brought the wrong message.
func (c *call) failReceive(from int, status fabric.Status, err error) {
	theirs := signature(status.Tag)
	switch {
	case err != nil && !errors.Is(err, fabric.ErrTruncated):
		c.failWith(from, err)
	case theirs.kind() == kindAlarm:
		c.fail(min(theirs.root(), c.size-1), cause(theirs.length()).err())
	default:
		c.fail(c.me, fmt.Errorf("%w: it called %v, and %s %v", ErrMismatch, c.signature, c.group.describe(from), theirs))
	}
}

// failWith explains an operation with a member that failed.
func (c *call) failWith(member int, err error) {
	switch err = bare(err); {
	case interrupted(c.ctx, err):
		c.fail(c.me, contextError(c.ctx))
	case c.turn >= c.doomed.Load():
		c.heedAlarm() // it may be why the member left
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
		c.broken = c.group.blame(c.culprit, c.err)
		c.soundAlarm()
	}
	if c.group.waiters.closed.Load() {
		return &fabric.OpError{Op: op, Err: fabric.ErrClosed}
	}
	return &fabric.OpError{Op: op, Err: c.broken}
}

func (g *Group) blame(member int, err error) *BrokenError {
	broken := &BrokenError{Rank: member - g.own.first, Err: err, who: g.describe(member)}
	if broken.Rank < 0 || broken.Rank >= g.own.count {
		broken.Rank, broken.Remote = member-g.far.first, true
	}
	return broken
}

// soundAlarm tells all who could be waiting for this member, twice. The notice ends
// their sends too. The message waits for a member that has yet to make the group, and
// is sure to be read before the news that this process has closed.
func (c *call) soundAlarm() {
	g, a := c.group, alarm{turn: c.turn, member: c.culprit, cause: causeOf(c.err)}
	c.raise(a)
	partners := c.cube.neighbours()
	if c.strangers != nil {
		partners = append(partners, c.strangers(c.me, c.size, c.signature.root())...)
	}
	g.tell(partners, noticeAlarm, a)
	for _, peer := range g.otherPeers(partners) {
		g.process.board.courier.send(c.space, peer, fabric.Tag(sign(kindAlarm, 0, a.member, int(a.cause))), nil)
	}
}
