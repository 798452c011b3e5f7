package job

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

// A Group is a set of ranks, with messages and collectives that no other group
// sees. Any number of goroutines may send and receive at once, but a group of
// more than one rank runs one collective at a time.
//
// A group from Accept, Connect or Spawn has two sides, and its ranks address the
// other one. Its only collectives are Barrier and [Group.Merge].
type Group struct {
	process *process
	id      groupID
	members *members
	own     span // the members on this side
	far     span // the members that ranks address: own, unless there are two sides

	messages   fabric.Space
	waiters    waiters // what callers are waiting for
	largeSends waiters // from their posting on
	team       team

	spawned *brood // nil unless Spawn made this group, and this is rank 0

	subgroupsMu sync.Mutex
	subgroups   map[groupID]int // how often Subgroup has made each list of ranks
}

// A span is a run of members.
type span struct{ first, count int }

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

func (p *process) space(id groupID, use string) fabric.Space {
	return p.ep.Space(fmt.Sprintf("weft/job/1/%x/%s", uint64(id), use))
}

// newGroup makes a group with one side, in which this process is member me.
func (p *process) newGroup(id groupID, r *roster, me int) *Group {
	all := span{0, r.size()}
	return p.newSidedGroup(id, r, me, all, all)
}

func (p *process) newSidedGroup(id groupID, r *roster, me int, own, far span) *Group {
	g := &Group{process: p, id: id, members: newMembers(p.ep, r), own: own, far: far, messages: p.space(id, "messages")}
	g.team.init(g, me)
	if r.size() > 1 {
		p.board.listen(id, g.hear)
	}
	return g
}

// Rank returns this process's rank. In a group with two sides, that is the number
// by which the other side addresses it.
func (g *Group) Rank() int { return g.team.me - g.own.first }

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
		return nil, g.opError("peer", nobody, err)
	}
	peer, err := g.members.peer(member)
	return peer, g.opError("peer", member, err)
}

// RankOf returns the rank of a peer, and false if this group does not address it.
func (g *Group) RankOf(peer *fabric.Peer) (int, bool) {
	member, found := g.members.find(peer)
	rank := member - g.far.first
	return rank, found && rank >= 0 && rank < g.far.count
}

// Self returns a group of this rank alone, with which it can accept, connect or
// spawn by itself. It is not a collective, and the result needs no closing.
func (g *Group) Self() *Group {
	me := g.members.roster.token(g.team.me)
	return g.process.newGroup(g.id.derive("self"), newRoster([]string{me}), 0)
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
	if !g.stop() || g.alone() {
		return nil
	}
	g.process.board.ignore(g.id)
	g.leave()
	return nil
}

// stop ends this process's own operations, and reports whether it is the first to.
func (g *Group) stop() bool {
	first := g.waiters.close()
	g.team.raise(alarm{member: g.team.me, cause: causeClosedHere})
	return first
}

func (g *Group) alone() bool { return g.team.size == 1 }

func (g *Group) sided() bool { return g.own != g.far }

// member turns a rank into a member.
func (g *Group) member(rank int) (int, error) {
	if rank < 0 || rank >= g.far.count {
		return nobody, fmt.Errorf("there is no rank %d: the ranks are 0 to %d", rank, g.far.count-1)
	}
	return g.far.first + rank, nil
}

// describe names a member as the user knows it.
func (g *Group) describe(member int) string {
	if rank := member - g.own.first; rank >= 0 && rank < g.own.count {
		return fmt.Sprint("rank ", rank)
	}
	return fmt.Sprint("remote rank ", member-g.far.first)
}
