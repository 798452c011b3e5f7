package job

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// The engine refuses messages for a group that has closed. It cannot know that a receive
// waits for a member that has closed it, so notices tell that.

var errLeft = fmt.Errorf("%w: it has closed this group", fabric.ErrPeerClosed)

// await waits for an operation with a member, until either of them closes the group.
func (g *Group) await(ctx context.Context, request fabric.Request, member int) (fabric.Status, error) {
	if g == g.process.world {
		return request.Wait(ctx) // it closes with the endpoint
	}
	slot := g.waiters.add(waiter{request, member})
	if g.closedError(member) != nil {
		request.Cancel()
	}
	status, err := request.Wait(ctx)
	g.waiters.remove(slot)
	if err != nil && errors.Is(err, context.Canceled) && g.closedError(member) != nil {
		err = g.closedError(member)
	}
	return status, err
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
		g.notify([]int{member}, notice{Kind: noticeContact, Member: int32(member), About: g.id}, nil)
	}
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
