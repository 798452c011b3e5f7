package job

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// NoGroup is the color of a rank that wants no group from [Group.Split].
const NoGroup = -1

// Split is a collective that puts the ranks of each color in a new group, in order
// of key and then of rank. A rank with a negative color, such as [NoGroup], gets
// nil. The new group needs nothing more of the ranks that are not in it.
func (g *Group) Split(ctx context.Context, color, key int) (*Group, error) {
	choices := make([]int, 2*g.coll.size)
	if err := new(call).runAllgather(ctx, g, kindSplit, Bytes([]int{color, key}), Bytes(choices)); err != nil {
		return nil, err
	}
	if color < 0 {
		return nil, g.barrier(ctx, kindSplit)
	}
	var ranks []int
	for rank := range g.coll.size {
		if choices[2*rank] == color {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(choices[2*a+1], choices[2*b+1]) })
	part := g.subset(g.nextID(kindSplit), ranks)
	return part.closeOnError(g.barrier(ctx, kindSplit))
}

// Merge is a collective of both sides of a group, and returns an ordinary group of
// all their ranks. Those that accepted or spawned come first.
func (g *Group) Merge(ctx context.Context) (*Group, error) {
	if !g.sided() {
		return nil, &fabric.OpError{Op: "merge", Err: errors.New("the group has one side: only Accept, Connect and Spawn make two")}
	}
	// The id depends on the count of collectives, so a call that is refused as busy must not
	// make one.
	if err := g.barrier(ctx, kindMerge); err != nil {
		return nil, err
	}
	merged := g.process.newGroup(g.nextID(kindMerge), g.members.addrs, g.coll.me)
	return merged.closeOnError(g.barrier(ctx, kindMerge))
}

func (g *Group) subset(id groupID, members []int) *Group {
	tokens := make([]string, len(members))
	for i, member := range members {
		tokens[i] = g.members.addrs.token(member)
	}
	return g.process.newGroup(id, newAddressTable(tokens), slices.Index(members, g.coll.me))
}

// closeOnError returns a new group if the barrier that follows its making succeeded. After
// that barrier, every member has opened the group's spaces and receives its notices.
func (g *Group) closeOnError(barrier error) (*Group, error) {
	if barrier != nil {
		return nil, errors.Join(barrier, g.Close())
	}
	return g, nil
}

// nextID names a group that a collective of this one is making.
func (g *Group) nextID(kind collectiveKind) groupID {
	if g.alone() { // which counts no collectives
		return randomID()
	}
	return g.id.derive(kindNames[kind], int(g.coll.completed()))
}
