package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// The engine ends operations when an endpoint closes. This file does the same when
// only a group closes, and the endpoint lives on.

var errLeft = fmt.Errorf("%w: it has closed this group", fabric.ErrPeerClosed)

const (
	// maxDropped keeps a member that goes on sending from holding up Close.
	maxDropped = 1 << 17

	// stragglers is how long messages may go on coming after a farewell.
	stragglers = time.Second
)

// waiters are the sends and receives that callers are waiting for.
type waiters struct {
	closed atomic.Bool

	mu    sync.Mutex // guards the rest
	slots []waiter
	free  []int
}

type waiter struct {
	request fabric.Request
	member  int
}

func (w *waiters) add(entry waiter) (slot int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := len(w.free) - 1
	if last < 0 {
		w.slots = append(w.slots, entry)
		return len(w.slots) - 1
	}
	slot, w.free = w.free[last], w.free[:last]
	w.slots[slot] = entry
	return slot
}

func (w *waiters) remove(slot int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.slots[slot], w.free = waiter{}, append(w.free, slot)
}

// cancel cancels the operations with a member or, for nobody, all of them.
func (w *waiters) cancel(member int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, entry := range w.slots {
		if member == nobody || entry.member == member {
			entry.request.Cancel()
		}
	}
}

func (w *waiters) close() (first bool) {
	first = !w.closed.Swap(true)
	w.cancel(nobody)
	return first
}

// await waits for an operation with a member, until either of them closes the group.
func (g *Group) await(ctx context.Context, request fabric.Request, member int) (fabric.Status, error) {
	if g == g.process.world {
		return request.Wait(ctx) // it closes with the endpoint
	}
	slot := g.waiters.add(waiter{request, member})
	if g.obstacle(member) != nil {
		request.Cancel()
	}
	status, err := request.Wait(ctx)
	g.waiters.remove(slot)
	if err != nil && errors.Is(err, context.Canceled) && g.obstacle(member) != nil {
		err = g.obstacle(member)
	}
	return status, err
}

// obstacle says why nothing more can pass to or from a member, or is nil.
func (g *Group) obstacle(member int) error {
	switch {
	case g.waiters.closed.Load():
		return fabric.ErrClosed
	case member != nobody && g.members.list[member].left.Load():
		return errLeft
	}
	return nil
}

// leave tidies up after a group that has closed. Until members hear of that they may
// send more, which would hold their credit for good, so it looks again a little later.
func (g *Group) leave() {
	g.dropUnreceived()
	g.sayFarewell()
	var again func()
	again = func() {
		if g.dropUnreceived() {
			g.sayFarewell()
			time.AfterFunc(stragglers, again)
		}
	}
	time.AfterFunc(stragglers, again)
}

// sayFarewell tells the members that a collective would have wait for this one, and
// those it has had messages with. Telling all would connect every pair.
func (g *Group) sayFarewell() {
	t := &g.team
	told := slices.Concat(t.cube.neighbours(), g.members.contacted())
	g.tell(told, noticeLeft, alarm{turn: t.completed(), member: t.me, cause: causeClosed})
}

// dropUnreceived drops the group's waiting messages, and reports whether it had any.
func (g *Group) dropUnreceived() (dropped bool) {
	all := fabric.Match{Ignore: fabric.AnyTag}
	for _, space := range []fabric.Space{g.messages, g.team.space} {
		for range maxDropped {
			status, found := space.Peek(all)
			if !found {
				break
			}
			dropped = true
			g.members.find(status.From) // so that it gets a farewell
			request := space.PostRecv(all, nil)
			request.Cancel()                          // in case another goroutine took the message
			_, _ = request.Wait(context.Background()) // truncated, as meant
		}
	}
	return dropped
}
