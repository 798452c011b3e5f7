package job

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/agreement"
)

var errLeftOut = fmt.Errorf("%w: another member lost contact with this rank, and the rest went on without it", fabric.ErrPeerLost)

// A shrinkRound is this member's part in one agreement, and its [agreement.Host]. The lock of
// the group's shrinks guards it.
type shrinkRound struct {
	group     *Group
	number    uint64
	agreement *agreement.Member
	partial   partialSets
	watches   map[int]watchState

	revokeToldUnder int // the coordinator when it last passed on a revocation, or noMember

	// candidates are the groups that have been proposed. They are open before any member decides,
	// since a space drops what comes sooner.
	candidates map[groupID]*Group

	active    context.Context // ends when the round has an outcome
	stop      context.CancelFunc
	survivors *Group // the outcome, until Shrink returns it
	err       error
}

func newShrinkRound(g *Group, number uint64) *shrinkRound {
	r := &shrinkRound{group: g, number: number, partial: partialSets{}, watches: map[int]watchState{}, candidates: map[groupID]*Group{}}
	r.agreement, r.revokeToldUnder = agreement.New(r, g.coll.me, g.coll.size), noMember
	r.active, r.stop = context.WithCancel(context.Background())
	return r
}

// start may be repeated.
func (r *shrinkRound) start() {
	g := r.group
	if r.active.Err() != nil {
		return
	}
	for member := range g.coll.size {
		if g.members.gone(member) || g.shrinks.leftOut(member) {
			r.dropMember(member)
		}
	}
	r.agreement.Start()
	r.afterEvent()
}

// dropMember reports that a member is gone. It also breaks the group, since others may be waiting
// for this member in a collective, and not yet for that one.
func (r *shrinkRound) dropMember(member int) {
	// An abort that holds already spares only collectives that every member has called.
	if g := r.group; g.coll.abortSeq.Load() == noSeq {
		g.spreadAbort(abort{seq: g.coll.completed(), member: member, cause: g.members.causeOfEnd(member)})
	}
	r.agreement.Gone(member)
}

func (r *shrinkRound) afterEvent() {
	r.checkDecision()
	r.passOnNews()
}

// passOnNews frees members that wait elsewhere in the group, and so keep the round waiting. Only
// some hear of a closing, or of a revocation whose rank died part-way.
func (r *shrinkRound) passOnNews() {
	g, coordinator := r.group, r.agreement.Coordinator()
	if coordinator < 0 || r.active.Err() != nil {
		return
	}
	g.forwardClosing()
	if revoked := g.revoked.Load(); revoked != nil && coordinator != r.revokeToldUnder {
		r.revokeToldUnder = coordinator
		g.notify(r.agreement.Awaited(), g.noticeOf(noticeAbort, revoked.abort), nil)
	}
}

func (r *shrinkRound) receive(from int, body []byte) {
	message, whole := r.partial.add(from, body, agreement.SetLen(r.group.coll.size))
	if whole && (r.err == nil || errors.Is(r.err, errLeftOut)) { // after another failure, it can open no group
		r.agreement.Receive(from, message)
		r.afterEvent()
	}
}

func (r *shrinkRound) Send(to int, m agreement.Message) { r.group.shrinks.send(to, r.number, m) }

func (r *shrinkRound) Prepare(set agreement.Set) {
	if id := r.idOf(set); set.Has(r.group.coll.me) && r.candidates[id] == nil {
		r.candidates[id] = r.group.subset(id, set.Members())
		r.candidates[id].takers.await(r.candidates[id].coll.cube.neighbours())
	}
}

// idOf depends on the members, so that those who decide apart do not get each other's messages.
func (r *shrinkRound) idOf(set agreement.Set) groupID {
	return r.group.id.derive("shrink", append(set.Members(), int(r.number))...)
}

func (r *shrinkRound) checkDecision() {
	set := r.agreement.Decision()
	if set == nil || r.active.Err() != nil {
		return
	}
	if survivors := r.candidates[r.idOf(set)]; survivors != nil {
		r.finish(survivors, nil)
	} else {
		r.finish(nil, errLeftOut)
	}
}

// finish gives the round its outcome, unless it has one.
func (r *shrinkRound) finish(survivors *Group, err error) {
	if r.active.Err() != nil {
		return
	}
	r.survivors, r.err = survivors, err
	for _, candidate := range r.candidates {
		if candidate != survivors {
			_ = candidate.Close() // nothing was sent in it
		}
	}
	clear(r.candidates)
	r.stop()
}

// encodeAgreement returns the bodies of a message's notices. Each is its kind, and then as much
// of its set as a notice holds.
func encodeAgreement(m agreement.Message) (bodies [][]byte) {
	if len(m.Set) == 0 {
		return [][]byte{{byte(m.Kind)}}
	}
	for part := range slices.Chunk(m.Set, tablePart) {
		bodies = append(bodies, append([]byte{byte(m.Kind)}, part...))
	}
	return bodies
}

// partialSets holds, by sender, the sets whose last notice is yet to come.
type partialSets map[int]agreement.Set

// add takes the body of a notice, and returns the message if that was its last.
func (p partialSets) add(from int, body []byte, setLen int) (m agreement.Message, whole bool) {
	if len(body) == 0 {
		return m, false
	}
	m = agreement.Message{Kind: agreement.Kind(body[0]), Set: append(p[from], body[1:]...)}
	if len(body) > 1 && len(m.Set) < setLen {
		p[from] = m.Set
		return m, false
	}
	delete(p, from)
	return m, true
}
