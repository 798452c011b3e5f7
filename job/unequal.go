package job

import "context"

// Gatherv is [Group.Gather] for unequal lengths. On the root, all has a slice for each rank,
// exactly as long as that rank's mine. Other ranks' all is not used, and may be nil. mine may be
// this rank's slice of all; no other two may overlap.
func (g *Group) Gatherv(ctx context.Context, root int, mine []byte, all [][]byte) error {
	return new(call).runGatherv(ctx, g, root, mine, all)
}

// Allgatherv is [Group.Gatherv] with the result on every rank.
func (g *Group) Allgatherv(ctx context.Context, mine []byte, all [][]byte) error {
	return new(call).runAllgatherv(ctx, g, mine, all)
}

// Alltoallv puts rank i's in[j] into rank j's out[i], which has exactly its length. Both lists
// have a slice for each rank. Slices of in may overlap one another, but one of out may overlap
// no other. Two ranks with nothing for each other need no connection.
func (g *Group) Alltoallv(ctx context.Context, in, out [][]byte) error {
	return new(call).runAlltoallv(ctx, g, in, out)
}

func (c *call) runGatherv(ctx context.Context, g *Group, root int, mine []byte, all [][]byte) error {
	p := plan{root: root, mine: mine}
	if g.coll.me == root {
		p.out = all
	}
	c.begin(ctx, g, sign(kindGatherv, 0, root, 0))
	c.checkRoot(root)
	if c.me == root {
		c.placeOwnSlice(mine, all)
	}
	more := c.open(&p, directGatherPeers)
	if more {
		c.exchangeByPairs(&p)
	}
	return c.end()
}

func (c *call) runAllgatherv(ctx context.Context, g *Group, mine []byte, all [][]byte) error {
	c.begin(ctx, g, sign(kindAllgatherv, 0, 0, 0))
	c.placeOwnSlice(mine, all)
	total := totalLength(all)
	small := total < c.size*ringShare
	var partners func(me, size, root int) []int
	if !small {
		partners = ringNeighbours
	}
	more := c.open(&plan{root: allRanks, mine: mine, out: all}, partners)
	switch {
	case !more:
	case small:
		c.allgathervByDoubling(all, scratch[byte](c.collectiveState, total))
	default:
		for step := range c.size - 1 {
			c.exchange(c.after(1), all[c.after(-step)], c.after(-1), all[c.after(-step-1)])
		}
	}
	return c.end()
}

func (c *call) runAlltoallv(ctx context.Context, g *Group, in, out [][]byte) error {
	c.begin(ctx, g, sign(kindAlltoallv, 0, 0, 0))
	c.checkList("in", in)
	c.checkList("out", out)
	if c.ok() {
		c.checkOwnLength(in[c.me], out[c.me])
		c.checkApart(in, out)
		c.copy(out[c.me], in[c.me])
	}
	p := plan{in: in, out: out}
	more := c.open(&p, allMembers)
	if more {
		c.exchangeByPairs(&p)
	}
	return c.end()
}

func (c *call) checkList(name string, list [][]byte) {
	if len(list) != c.size {
		c.failArgument("%s has %d slices, and needs one for each of %d ranks", name, len(list), c.size)
	}
}

func (c *call) checkOwnLength(data, into []byte) {
	if len(data) != len(into) {
		c.failLength(c.me, len(data), len(into))
	}
}

func (c *call) placeOwnSlice(mine []byte, all [][]byte) {
	c.checkList("all", all)
	if !c.ok() {
		return
	}
	c.checkOwnLength(mine, all[c.me])
	if same(mine, all[c.me]) {
		c.checkApart(nil, all)
	} else {
		c.checkApart([][]byte{mine}, all)
	}
	c.copy(all[c.me], mine)
}

func totalLength(list [][]byte) (total int) {
	for _, data := range list {
		total += len(data)
	}
	return total
}

// exchangeByPairs skips what is empty, which the other member knows to be empty too.
func (c *call) exchangeByPairs(p *plan) {
	for step := 1; step < c.size; step++ {
		to, from := c.after(step), c.after(-step)
		data, into := p.sentTo(to), p.receivedFrom(from)
		if len(data) == 0 {
			to = noMember
		}
		if len(into) == 0 {
			from = noMember
		}
		if to != noMember || from != noMember {
			c.exchange(to, data, from, into)
		}
	}
}

// allgathervByDoubling gathers the slices end to end in packed, and then copies them out.
func (c *call) allgathervByDoubling(all [][]byte, packed []byte) {
	part := func(first, end int) []byte { return packed[totalLength(all[:first]):totalLength(all[:end])] }
	cube := &c.cube
	if cube.secondary {
		c.exchange(cube.sibling, all[c.me], cube.sibling, packed)
	} else {
		c.copy(part(c.me, c.me+1), all[c.me])
		if cube.hasSecondary() {
			c.recv(cube.sibling, part(cube.sibling, cube.sibling+1))
		}
		for bit := 1; bit < cube.vertices; bit <<= 1 {
			c.swap(bit, part(cube.members(cube.vertex, bit)), part(cube.members(cube.vertex^bit, bit)))
		}
		if cube.hasSecondary() {
			c.send(cube.sibling, packed)
		}
	}
	for _, into := range all {
		c.copy(into, packed[:len(into)])
		packed = packed[len(into):]
	}
}
