package job

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/launcher"
)

// A Group is a set of ranks, with messages and collectives that no other group
// sees. Any number of goroutines may send and receive at once, but a group of
// more than one rank takes its collectives, blocking or posted, from one at a time.
//
// A group from Accept, Connect or Spawn has two sides, and its ranks address the
// other one. Its only collectives are Barrier and [Group.Merge].
type Group struct {
	process *process
	id      groupID
	members *members
	own     span // the members on this side
	far     span // the members that ranks address: own, unless there are two sides

	permanent bool // its spaces last as long as the endpoint
	closed    atomic.Bool
	revoked   atomic.Pointer[revocation]
	opened    []fabric.Space // for Close to close
	messages  fabric.Space
	waiters   waiters
	coll      collectiveState
	subgroups subgroups
	shrinks   shrinks
	takers    takers

	spawned *childJob // nil unless Spawn made this group, and this is rank 0
}

// A span is a run of members.
type span struct{ first, count int }

func (s span) contains(member int) bool { return member >= s.first && member < s.first+s.count }

// ranksOf lists the ranks of those members that are in the span.
func (s span) ranksOf(members []int) (ranks []int) {
	for _, member := range members {
		if s.contains(member) {
			ranks = append(ranks, member-s.first)
		}
	}
	return ranks
}

// A groupID names a group's matching spaces. Members work it out alike, with no
// exchange.
type groupID uint64

func randomID() groupID { return groupID(rand.Uint64()) }

func (id groupID) derive(label string, args ...int) groupID {
	text := append(binary.LittleEndian.AppendUint64(nil, uint64(id)), label...)
	for _, arg := range args {
		text = binary.AppendVarint(text, int64(arg))
	}
	sum := sha256.Sum256(text)
	return groupID(binary.LittleEndian.Uint64(sum[:]))
}

func (id groupID) spaceName(use string) string {
	return fmt.Sprintf("weft/job/1/%x/%s", uint64(id), use)
}

// newGroup makes a group with one side, in which this process is member me.
func (p *process) newGroup(id groupID, r *addressTable, me int) *Group {
	return p.initGroup(&Group{id: id, own: r.all(), far: r.all()}, r, me)
}

// newPermanentGroup is newGroup for one whose spaces are always open.
func (p *process) newPermanentGroup(id groupID, r *addressTable, me int) *Group {
	return p.initGroup(&Group{id: id, own: r.all(), far: r.all(), permanent: true}, r, me)
}

// initGroup opens the group's spaces. They drop whatever comes sooner, so no member may
// use the group before it knows that all have made it.
func (p *process) initGroup(g *Group, r *addressTable, me int) *Group {
	g.process, g.members = p, newMembers(p, r)
	g.coll.init(g, me)
	g.shrinks.group = g
	g.messages = g.openSpace("messages")
	if !g.alone() {
		g.coll.space = g.openSpace("collectives")
		g.subgroups.space = g.openSpace("subgroups")
		p.notices.register(g.id, g.handleNotice)
	}
	return g
}

func (g *Group) openSpace(use string) fabric.Space {
	if g.permanent {
		return g.process.ep.Space(g.id.spaceName(use))
	}
	space := g.process.ep.OpenSpace(g.id.spaceName(use))
	g.opened = append(g.opened, space)
	return space
}

// Rank returns this process's rank. In a group with two sides, that is the number
// by which the other side addresses it.
func (g *Group) Rank() int { return g.coll.me - g.own.first }

// Size returns the number of ranks that can be addressed. In a group with two
// sides, those are the other side's.
func (g *Group) Size() int { return g.far.count }

// LocalSize returns the number of ranks on this side. It differs from Size only in
// a group with two sides.
func (g *Group) LocalSize() int { return g.own.count }

// Endpoint returns the process's endpoint, which all its groups share. Its own
// sends and receives never meet theirs.
func (g *Group) Endpoint() *fabric.Endpoint { return g.process.ep }

// Peer returns the peer that is this rank, as for one-sided operations. It
// connects on first use. Leave it to [Group.Close] to close.
func (g *Group) Peer(rank int) (*fabric.Peer, error) {
	member, err := g.member(rank)
	if err != nil {
		return nil, g.opError("peer", noMember, err)
	}
	peer, err := g.members.peer(member)
	return peer, g.opError("peer", member, err)
}

// RankOf returns the rank of a peer, and false if this group does not address it.
func (g *Group) RankOf(peer *fabric.Peer) (int, bool) {
	member, found := g.members.find(peer)
	rank := member - g.far.first
	return rank, found && g.far.contains(member)
}

// Self returns a group of this rank alone, with which it can accept, connect or
// spawn by itself. It is not a collective, and the result needs no closing.
func (g *Group) Self() *Group {
	me := g.members.addrs.token(g.coll.me)
	return g.process.newPermanentGroup(g.id.derive("self"), newAddressTable([]string{me}), 0)
}

// Parent returns the group that joins this job to the one that spawned it, or nil
// if it was not spawned.
func (g *Group) Parent() *Group { return g.process.parent }

// Close leaves the group. It is not a collective, and no barrier is needed first.
// Operations that wait in this group fail with [fabric.ErrClosed], messages that
// were never received are dropped, and members that still need this one get
// [fabric.ErrPeerClosed].
//
// Closing the group that Join returned closes all others and the endpoint. It
// delivers what was sent in any of them, or says what it could not. Closing a nil
// group, as Split and Parent may give, does nothing.
func (g *Group) Close() error {
	if g == nil {
		return nil
	}
	if g == g.process.world {
		return g.process.close()
	}
	first := g.stop()
	if !first {
		return nil
	}
	g.shrinks.close()
	return g.leave()
}

// stop ends this process's own operations, and reports whether it is the first to.
func (g *Group) stop() bool {
	first := !g.closed.Swap(true)
	if g != g.process.world { // whose sends the endpoint still delivers as it closes
		g.waiters.cancel(noMember)
	}
	g.coll.recordAbort(abort{member: g.coll.me, cause: causeClosedHere})
	return first
}

// stopped reports whether this process has closed the group or the world.
func (g *Group) stopped() bool { return g.closed.Load() || g.process.lifetime.Err() != nil }

func (g *Group) alone() bool { return g.coll.size == 1 }

func (g *Group) sided() bool { return g.own != g.far }

// member turns a rank into a member.
func (g *Group) member(rank int) (int, error) {
	if rank < 0 || rank >= g.far.count {
		return noMember, fmt.Errorf("there is no rank %d: the ranks are 0 to %d", rank, g.far.count-1)
	}
	return g.far.first + rank, nil
}

// describe names members as the user knows them, and outside the world also by their
// ranks there.
func (g *Group) describe(members ...int) string {
	var parts []string
	if ranks := g.own.ranksOf(members); ranks != nil {
		parts = append(parts, launcher.FormatRanks(ranks)+g.describeInWorld(ranks))
	}
	if ranks := g.far.ranksOf(members); ranks != nil && g.sided() {
		parts = append(parts, "remote "+launcher.FormatRanks(ranks))
	}
	return strings.Join(parts, " and ")
}

func (g *Group) describeInWorld(ranks []int) string {
	if g.id == worldID {
		return ""
	}
	var inWorld []int
	for _, rank := range ranks {
		if worldRank, found := g.process.addrs.rankOfToken(g.members.addrs.token(g.own.first + rank)); found {
			inWorld = append(inWorld, worldRank)
		}
	}
	switch {
	case inWorld == nil:
		return ""
	case len(inWorld) < len(ranks): // a merged group has members of another job
		return " (among them world " + launcher.FormatRanks(inWorld) + ")"
	}
	return " (world " + launcher.FormatRanks(inWorld) + ")"
}
