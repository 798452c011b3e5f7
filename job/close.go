package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// The engine refuses messages for a group that has closed. It cannot know that a receive
// waits for a member that has closed it, so notices tell that.

var errLeft = fmt.Errorf("%w: it has closed this group", fabric.ErrPeerClosed)

// await waits for an operation with a member, until endedError ends it.
func (g *Group) await(ctx context.Context, w waiter) (fabric.Status, error) {
	slot := g.waiters.add(w)
	if g.endedError(w) != nil {
		w.request.Cancel()
	}
	status, err := w.request.Wait(ctx)
	g.waiters.remove(slot)
	// A member may close the group as soon as it has revoked it.
	if err != nil && (errors.Is(err, context.Canceled) || errors.Is(err, fabric.ErrPeerClosed) && g.revoked.Load() != nil) {
		err = cmp.Or(g.endedError(w), err)
	}
	return status, err
}

// endedError is nil unless the group is closed or revoked for this operation.
func (g *Group) endedError(w waiter) error {
	switch {
	case w.message && g.revoked.Load() != nil && !g.closed.Load():
		return g.revokedError()
	case g == g.process.world && g.closed.Load():
		return nil // the endpoint ends its operations, after it has delivered the last sends
	}
	return g.closedError(w.member)
}

// closedError is nil unless this process or the member has closed the group.
func (g *Group) closedError(member int) error {
	switch {
	case g.closed.Load():
		return fabric.ErrClosed
	case member != noMember && g.members.list[member].left.Load():
		return errLeft
	}
	return nil
}

// announce tells a member, once, that this one sends to it or waits for it. That member
// then reports its closing of the group here, even if it has closed it already.
func (g *Group) announce(member int) {
	announced := &g.members.list[member].announced
	if g.permanent || announced.Load() {
		return
	}
	announced.Store(true)
	if !slices.Contains(g.coll.cube.neighbours(), member) { // those always report it
		g.contact(member)
	}
}

func (g *Group) contact(member int) {
	g.notify([]int{member}, notice{Kind: noticeContact, Member: int32(member), About: g.id}, nil)
}

// leave closes the group's spaces, and tells the members that may be waiting for this
// one: its neighbours, and those it has had contact with. Telling all would connect every pair.
func (g *Group) leave() (err error) {
	for _, space := range g.opened {
		err = errors.Join(err, space.Close())
	}
	if t := &g.coll; !g.alone() {
		g.process.notices.unregister(g.id)
		left := g.noticeOf(noticeLeft, abort{seq: t.completed(), member: t.me, cause: causeClosed})
		if t.failed.Load() {
			left.Number = noSeq // its abort has broken the collectives, and gives the true cause
		}
		g.notify(slices.Concat(t.cube.neighbours(), g.members.contacted()), left, nil)
	}
	return err
}
