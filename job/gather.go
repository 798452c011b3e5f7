package job

import "context"

// A gather goes up a tree while a block and the whole are within these sizes. Past
// them, copying through other members costs more than the root saves.
const smallGatherBlock, smallGather = 8 << 10, 1 << 20

// Gather puts every rank's mine into root's all, in order of rank. All ranks give
// the same length, and all is Size times that. Other ranks' all is not used, and may
// be nil. On the root, mine may be part of all.
func (g *Group) Gather(ctx context.Context, root int, mine, all []byte) error {
	return new(call).runGather(ctx, g, root, mine, all)
}

func (c *call) runGather(ctx context.Context, g *Group, root int, mine, all []byte) error {
	c.begin(ctx, g, sign(kindGather, 0, root, len(mine)))
	c.checkRoot(root)
	if c.me == root {
		c.placeOwn(mine, all)
	}
	switch {
	case !c.ok() || c.size == 1:
	case len(mine) <= smallGatherBlock && c.size*len(mine) <= smallGather:
		c.gatherByTree(root, mine, all)
	default:
		c.gatherDirectly(root, mine, all)
	}
	return c.end()
}

// Allgather is [Group.Gather] with the result on every rank.
func (g *Group) Allgather(ctx context.Context, mine, all []byte) error {
	return new(call).runAllgather(ctx, g, kindAllgather, mine, all)
}

func (c *call) runAllgather(ctx context.Context, g *Group, kind collectiveKind, mine, all []byte) error {
	c.begin(ctx, g, sign(kind, 0, 0, len(mine)))
	c.placeOwn(mine, all)
	switch {
	case !c.ok():
	case c.suitsRing(len(mine)):
		c.offCubePeers = ringNeighbours
		c.synchronize()
		ringAllgather(c, all)
	default:
		c.allgatherByDoubling(all)
	}
	return c.end()
}

func (c *call) checkBlocks(mine, all []byte) {
	if len(all) != c.size*len(mine) {
		c.failArgument("all has %d bytes, and needs %d for each of %d ranks", len(all), len(mine), c.size)
	}
}

func (c *call) placeOwn(mine, all []byte) {
	c.checkBlocks(mine, all)
	if c.ok() {
		c.copy(share(all, c.me, c.size), mine)
	}
}

// blocks returns the part of all that belongs to the run of so many vertices that
// includes this one.
func blocks[T Number](c *call, all []T, vertex, run int) []T {
	first, end := c.cube.members(vertex, run)
	block := len(all) / c.size
	return all[first*block : end*block]
}

// allgatherByDoubling makes the same exchanges as synchronize, and so replaces it.
func (c *call) allgatherByDoubling(all []byte) {
	cube := &c.cube
	if cube.secondary {
		c.send(cube.sibling, share(all, c.me, c.size))
		c.recv(cube.sibling, all)
		return
	}
	if cube.hasSecondary() {
		c.recv(cube.sibling, share(all, cube.sibling, c.size))
	}
	for bit := 1; bit < cube.vertices; bit <<= 1 {
		c.swap(bit, blocks(c, all, cube.vertex, bit), blocks(c, all, cube.vertex^bit, bit))
	}
	if cube.hasSecondary() {
		c.send(cube.sibling, all)
	}
}

func (c *call) gatherByTree(root int, mine, all []byte) {
	cube := &c.cube
	if c.me != root {
		all = scratch[byte](c.collectiveState, c.size*len(mine))
		c.placeOwn(mine, all)
	}
	c.synchronize()
	if cube.secondary {
		c.send(cube.sibling, share(all, c.me, c.size))
		if c.me == root {
			c.recv(cube.sibling, all)
		}
		return
	}
	if cube.hasSecondary() {
		c.recv(cube.sibling, share(all, cube.sibling, c.size))
	}
	for bit := 1; bit < cube.vertices; bit <<= 1 {
		if cube.distance(root)&bit != 0 {
			c.send(cube.across(bit), blocks(c, all, cube.vertex, bit))
			return
		}
		c.recv(cube.across(bit), blocks(c, all, cube.vertex^bit, bit))
	}
	if cube.sibling == root {
		c.send(root, all)
	}
}

func (c *call) gatherDirectly(root int, mine, all []byte) {
	c.offCubePeers = directGatherPeers
	c.synchronize()
	if c.me != root {
		c.send(root, mine)
		return
	}
	for step := 1; step < c.size; step++ {
		c.recv(c.after(step), share(all, c.after(step), c.size))
	}
}

func directGatherPeers(me, size, root int) []int {
	if me != root {
		return []int{root}
	}
	return allMembers(me, size, root)
}

func allMembers(_, size, _ int) []int {
	members := make([]int, size)
	for i := range members {
		members[i] = i
	}
	return members
}
