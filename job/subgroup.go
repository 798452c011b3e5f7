package job

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

// A member may call Subgroup long before another has opened the new group's spaces. So the
// barrier that makes the group runs in a space of the parent, under tags made from the new id.

// Subgroup makes a group of these ranks, in this order. Only they call it, each with
// the same list, so the others may be busy or gone. It works in a broken group too,
// which lets survivors carry on.
func (g *Group) Subgroup(ctx context.Context, ranks ...int) (*Group, error) {
	if err := g.checkSubgroup(ranks); err != nil {
		return nil, &fabric.OpError{Op: "subgroup", Err: err}
	}
	if len(ranks) == 1 {
		part := g.subset(randomID(), ranks)
		return part.closeOnError(part.barrier(ctx, kindSubgroup))
	}
	setup := &subgroupSetup{parent: g, ranks: ranks, list: g.id.derive("subgroup", ranks...)}
	setup.count = g.subgroups.begin(setup.list)
	defer g.subgroups.end(setup.id())

	part := g.subset(setup.id(), ranks)
	c := call{setup: setup}
	c.begin(ctx, part, sign(kindSubgroup, 0, 0, 0))
	if status, failed := g.subgroups.space.Peek(fabric.Match{Tag: setup.id().abortTag()}); failed {
		from, _ := part.members.find(status.From)
		c.receiveInParent(fabric.Match{From: status.From, Tag: status.Tag}, max(from, 0))
	}
	c.synchronize()
	return part.closeOnError(c.end())
}

func (g *Group) checkSubgroup(ranks []int) error {
	switch {
	case g.closed.Load():
		return fabric.ErrClosed
	case g.sided():
		return errSided
	case !slices.Contains(ranks, g.Rank()):
		return fmt.Errorf("rank %d is not in the list, and only those that are may call", g.Rank())
	}
	listed := make([]bool, g.Size())
	for _, rank := range ranks {
		if _, err := g.member(rank); err != nil {
			return err
		}
		if listed[rank] {
			return fmt.Errorf("rank %d is in the list twice", rank)
		}
		listed[rank] = true
	}
	return nil
}

// subgroups is a parent's state for Subgroup.
type subgroups struct {
	space fabric.Space

	mu      sync.Mutex       // guards the rest
	counts  map[groupID]int  // how often Subgroup has been called with each list of ranks
	forming map[groupID]bool // the groups whose barrier is running
}

func subgroupID(list groupID, count int) groupID { return list.derive("again", count) }

func (id groupID) barrierTag() fabric.Tag { return fabric.Tag(id) &^ 1 }
func (id groupID) abortTag() fabric.Tag   { return fabric.Tag(id) | 1 }

// setupMatch matches both tags.
func (id groupID) setupMatch(from *fabric.Peer) fabric.Match {
	return fabric.Match{From: from, Tag: id.barrierTag(), Ignore: 1}
}

// begin counts a call, which tells apart the groups that are made from one list.
func (s *subgroups) begin(list groupID) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts, s.forming = map[groupID]int{}, map[groupID]bool{}
	}
	s.counts[list]++
	s.forming[subgroupID(list, s.counts[list])] = true
	return s.counts[list]
}

func (s *subgroups) end(id groupID) {
	s.mu.Lock()
	delete(s.forming, id)
	s.mu.Unlock()
	s.discard(id)
}

// abandoned drops what a member sent for a call that has already ended here.
func (s *subgroups) abandoned(list groupID, count int) {
	id := subgroupID(list, count)
	s.mu.Lock()
	ended := count > 0 && s.counts[list] >= count && !s.forming[id]
	s.mu.Unlock()
	if ended {
		s.discard(id)
	}
}

func (s *subgroups) discard(id groupID) {
	for {
		request := s.space.Background().PostRecv(id.setupMatch(nil), nil)
		request.Cancel()
		status, _ := request.Wait(context.Background()) // received, or else cancelled and from nobody
		if status.From == nil {
			return
		}
	}
}

// A subgroupSetup is one call of Subgroup.
type subgroupSetup struct {
	parent *Group
	ranks  []int // the parent's, by member
	list   groupID
	count  int
}

func (s *subgroupSetup) id() groupID { return subgroupID(s.list, s.count) }

// exchangeInParent is exchange for the empty messages of Subgroup's barrier.
func (c *call) exchangeInParent(to int, receiver *fabric.Peer, from int, sender *fabric.Peer) {
	if to != noMember {
		send := c.setup.parent.subgroups.space.PostSend(receiver, c.group.id.barrierTag(), nil)
		if _, err := c.awaitInParent(send, to); err != nil {
			c.failSend(to, err)
		}
	}
	if from != noMember && c.ok() {
		c.receiveInParent(c.group.id.setupMatch(sender), from)
	}
}

// receiveInParent takes a member's message of the barrier, or its abort.
func (c *call) receiveInParent(m fabric.Match, from int) {
	buf := make([]byte, binary.Size(notice{})+tableHead+c.size)
	status, err := c.awaitInParent(c.setup.parent.subgroups.space.Background().PostRecv(m, buf), from)
	if err == nil && status.Tag == c.group.id.abortTag() {
		n, _ := decodeNotice(buf[:status.Len], nil)
		c.group.handleNotice(n)
		err = fabric.ErrProtocol // unless it was an abort, which failWith prefers
	}
	if err != nil {
		c.failWith(from, err)
	}
}

// awaitInParent also ends if either member closes the parent.
func (c *call) awaitInParent(request fabric.Request, member int) (fabric.Status, error) {
	parent, rank := c.setup.parent, c.setup.ranks[member]
	parent.announce(rank)
	c.setPending(request, fabric.Request{})
	return parent.await(c.ctx, waiter{request: request, member: rank})
}

// abandon leaves an abort for the members that have yet to call, and has the others drop it.
func (s *subgroupSetup) abandon(part *Group, a abort, missing []int) {
	message := part.noticeOf(noticeAbort, a).encode()
	if a.cause == causeTimeout {
		message = append(message, part.coll.arrivals.Load().encoded()...)
	}
	told := append(part.coll.cube.neighbours(), missing[:min(len(missing), maxAsks)]...)
	for _, member := range slices.Compact(slices.Sorted(slices.Values(told))) {
		peer, err := part.members.peer(member)
		if err != nil || member == part.coll.me {
			continue
		}
		// One that has left gets the notice too, since it may hold a message of the barrier.
		post(s.parent.subgroups.space.Expendable(), peer, part.id.abortTag(), message)
		part.process.notices.send(peer, notice{Kind: noticeAbandoned, About: s.parent.id, Number: uint64(s.list), Member: int32(s.count)}, nil)
	}
	// A member that is calling just now may have missed the first notice, and have looked
	// too soon for this abort.
	part.notify(told, part.noticeOf(noticeAbort, a), nil)
	if a.cause == causeTimeout {
		part.coll.arrivals.Load().resend(told)
	}
}
