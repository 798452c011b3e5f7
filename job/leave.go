package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// The engine ends operations when an endpoint closes. This file does the same when
// only a group closes, and the endpoint lives on.

var errLeft = fmt.Errorf("%w: it has closed this group", fabric.ErrPeerClosed)

var everything = fabric.Match{Ignore: fabric.AnyTag}

const (
	// maxDropped keeps a member that goes on sending from holding up Close.
	maxDropped = 1 << 17

	// stragglers is how long messages may go on coming after a farewell.
	stragglers = time.Second

	// A send of up to smallSend bytes may succeed without being received, on any path.
	smallSend = 1 << 10
)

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
	g.waiters.remove(slot, request)
	if err != nil && errors.Is(err, context.Canceled) && g.obstacle(member) != nil {
		err = g.obstacle(member)
	}
	return status, err
}

// watchSend has a large send fail when its receiver closes the group, even if nobody is
// waiting for it then.
func (r *Request) watchSend() {
	g := r.group
	r.slot, r.watched = g.largeSends.add(waiter{r.posted, r.member}), true
	if g.members.list[r.member].left.Load() {
		r.posted.Cancel()
	}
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
	g.turnAway(g.claimUnreceived())
	var again func()
	again = func() {
		if late := g.claimUnreceived(); len(late) > 0 {
			g.turnAway(late)
			time.AfterFunc(stragglers, again)
		}
	}
	time.AfterFunc(stragglers, again)
}

// turnAway says farewell, and drops each sender's messages once it has heard. Any
// sooner, and a large send would succeed as if it had been received.
func (g *Group) turnAway(unreceived map[*fabric.Peer][]*fabric.Message) {
	g.sayFarewell()
	large := func(m *fabric.Message) bool { return m.Len > smallSend }
	for sender, messages := range unreceived {
		go func() {
			if slices.ContainsFunc(messages, large) {
				_ = g.process.board.ping(g.process.lifetime, sender) // or one of the two has ended
			}
			for _, message := range messages {
				message.Discard()
			}
		}()
	}
}

// sayFarewell tells the members that a collective would have wait for this one, and
// those it has had messages with. Telling all would connect every pair.
func (g *Group) sayFarewell() {
	t := &g.team
	told := slices.Concat(t.cube.neighbours(), g.members.contacted())
	g.tell(told, noticeLeft, alarm{turn: t.completed(), member: t.me, cause: causeClosed})
}

// claimUnreceived sets aside the group's waiting messages, by sender.
func (g *Group) claimUnreceived() map[*fabric.Peer][]*fabric.Message {
	claimed := map[*fabric.Peer][]*fabric.Message{}
	for _, space := range []fabric.Space{g.messages, g.team.space} {
		for range maxDropped {
			if _, found := space.Peek(everything); !found {
				break
			}
			brief, cancel := context.WithTimeout(context.Background(), time.Millisecond) // it may be gone by now
			if message, err := space.Claim(brief, everything); err == nil {
				g.members.find(message.From) // so that it gets a farewell
				claimed[message.From] = append(claimed[message.From], message)
			}
			cancel()
		}
	}
	return claimed
}
