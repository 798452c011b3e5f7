package job

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/agreement"
)

var errShrinking = errors.New("another Shrink is running in this group")

// Shrink returns a new group of the members that survive, in their present order. Every member
// that has neither ended nor closed this group must call it, and all get the same group, whoever
// dies and whenever. This group may be broken, revoked or whole, and stays open.
//
// A member that dies during Shrink may be in the result. The first collective there then fails,
// and the rest call Shrink on that group.
//
// If ctx ends first, this rank still counts as a survivor and the agreement goes on. Call Shrink
// again for its result, or close the group to withdraw.
func (g *Group) Shrink(ctx context.Context) (*Group, error) {
	survivors, err := g.shrink(ctx)
	return survivors, g.opError("shrink", noMember, err)
}

func (g *Group) shrink(ctx context.Context) (*Group, error) {
	switch {
	case g.stopped():
		return nil, fabric.ErrClosed
	case g.sided():
		return nil, errSided
	case ctx.Err() != nil:
		return nil, contextError(ctx)
	case g.alone():
		return g.subset(randomID(), []int{0}), nil
	}
	round, err := g.shrinks.begin()
	if err != nil {
		return nil, err
	}
	select {
	case <-round.active.Done():
	case <-ctx.Done():
	}
	return g.shrinks.end(ctx, round)
}

// shrinks is a group's state for Shrink. Each call that succeeds is one round of agreement.
// Notices drive the rounds, so a member answers the slower ones after its own call has returned.
type shrinks struct {
	group *Group

	mu      sync.Mutex // guards the rest, and every shrinkRound
	calling bool
	current uint64 // the round whose result Shrink gives next
	rounds  map[uint64]*shrinkRound
	latest  agreement.Set // the result of the round before current; nil in the first
}

// leftOut reports whether the latest round went on without a member. If that member lives, this
// one may have no other sign that it takes no part in later rounds.
func (s *shrinks) leftOut(member int) bool { return s.latest != nil && !s.latest.Has(member) }

func (s *shrinks) round(number uint64) *shrinkRound {
	if s.rounds == nil {
		s.rounds = map[uint64]*shrinkRound{}
	}
	if s.rounds[number] == nil {
		s.rounds[number] = newShrinkRound(s.group, number)
	}
	return s.rounds[number]
}

func (s *shrinks) begin() (*shrinkRound, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.group.stopped():
		return nil, fabric.ErrClosed
	case s.calling:
		return nil, errShrinking
	}
	s.calling = true
	r := s.round(s.current)
	r.start()
	return r, nil
}

func (s *shrinks) end(ctx context.Context, r *shrinkRound) (*Group, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calling = false
	switch {
	case s.group.stopped():
		return nil, fabric.ErrClosed
	case r.err != nil:
		return nil, r.err
	case r.survivors == nil:
		return nil, fmt.Errorf("it still waits for %s: %w", s.group.describe(r.agreement.Awaited()...), contextError(ctx))
	}
	s.latest = r.agreement.Decision()
	for member := range s.group.coll.size {
		if s.leftOut(member) {
			s.group.members.reportEnd(member)
		}
	}
	delete(s.rounds, s.current-1) // every survivor has begun this round, and so ended that one
	s.current++
	survivors := r.survivors
	r.survivors = nil
	survivors.announceTaken()
	return survivors, nil
}

// handle acts on a noticeShrink.
func (s *shrinks) handle(n receivedNotice) {
	g := s.group
	from, found := g.members.find(n.from)
	if !found {
		return
	}
	peer := g.members.list[from].peer.Load()
	reconnected := peer != n.from && hasEnded(peer)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case g.stopped():
	case reconnected || n.Number >= s.current && s.leftOut(from):
		// It is gone for this member, and must not wait for it.
		n.Member = int32(g.coll.me)
		g.process.notices.answerClosed(n)
	case s.rounds[n.Number] != nil || n.Number == s.current || n.Number == s.current+1:
		// No member ends a round before this one has begun it.
		s.round(n.Number).receive(from, n.body)
	case n.Number < s.current && s.leftOut(from) && len(n.body) > 0 && agreement.Kind(n.body[0]).AsksForDecision():
		s.send(from, n.Number, agreement.Refusal(g.coll.size))
	}
}

func (s *shrinks) send(to int, round uint64, m agreement.Message) {
	for _, body := range encodeAgreement(m) {
		s.group.notify([]int{to}, notice{Kind: noticeShrink, About: s.group.id, Number: round}, body)
	}
}

// passOnNews is for a revocation or a closing that comes while a round is under way.
func (s *shrinks) passOnNews() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.rounds[s.current]; r != nil {
		r.passOnNews()
	}
}

// close closes the groups that Shrink has made and not returned.
func (s *shrinks) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rounds {
		r.finish(nil, fabric.ErrClosed)
		_ = r.survivors.Close() // nothing was sent in it
	}
}
