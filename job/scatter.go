package job

import "context"

// Up to smallScatter bytes in all, passing every block to every member costs less than the
// steps of a tree after the opening barrier.
const smallScatter = 4 << 10

// Scatter cuts root's all into Size equal blocks, and puts block i into rank i's mine. All
// ranks give the same length. Other ranks' all is not used, and may be nil. On the root, mine
// may be its own block of all, but must not otherwise overlap it.
func (g *Group) Scatter(ctx context.Context, root int, all, mine []byte) error {
	return new(call).runScatter(ctx, g, root, all, mine)
}

func (c *call) runScatter(ctx context.Context, g *Group, root int, all, mine []byte) error {
	c.begin(ctx, g, sign(kindScatter, 0, root, len(mine)))
	c.checkRoot(root)
	if c.me == root {
		c.checkBlocks(mine, all)
		if overlap(all, mine) && !same(share(all, root, c.size), mine) {
			c.failArgument("all and mine overlap: mine must be apart, or the root's block of all")
		}
	}
	switch total := c.size * len(mine); {
	case !c.ok():
	case c.size == 1:
		c.copy(mine, all)
	case c.size == 2:
		c.scatterInPair(root, all, mine)
	case total <= smallScatter:
		c.scatterInBarrier(root, all, mine)
	case len(mine) <= smallGatherBlock && total <= smallGather:
		c.scatterByTree(root, all, mine)
	default:
		c.scatterDirectly(root, all, mine)
	}
	return c.end()
}

// scatterInPair makes the same exchange as synchronize, and so replaces it.
func (c *call) scatterInPair(root int, all, mine []byte) {
	if c.me != root {
		c.swap(1, nil, mine)
		return
	}
	c.ownBlock.dst, c.ownBlock.src = mine, share(all, root, c.size)
	c.swap(1, share(all, 1-root, c.size), nil)
}

// scatterInBarrier broadcasts all in the exchanges of synchronize.
func (c *call) scatterInBarrier(root int, all, mine []byte) {
	cube := &c.cube
	if c.me != root {
		all = scratch[byte](c.collectiveState, c.size*len(mine))
	}
	allIf := func(wanted bool) []byte {
		if wanted {
			return all
		}
		return nil
	}
	if cube.secondary {
		c.exchange(cube.sibling, allIf(c.me == root), cube.sibling, allIf(c.me != root))
	} else {
		if cube.hasSecondary() {
			c.recv(cube.sibling, allIf(cube.sibling == root))
		}
		for bit, distance := 1, cube.distance(root); bit < cube.vertices; bit <<= 1 {
			c.swap(bit, allIf(distance < bit), allIf(distance^bit < bit))
		}
		if cube.hasSecondary() {
			c.send(cube.sibling, allIf(cube.sibling != root))
		}
	}
	c.copy(mine, share(all, c.me, c.size))
}

func (c *call) scatterByTree(root int, all, mine []byte) {
	cube := &c.cube
	c.synchronize()
	switch {
	case cube.secondary && c.me != root:
		c.recv(cube.sibling, mine)
		return
	case cube.secondary:
		c.send(cube.sibling, all)
		c.copy(mine, share(all, c.me, c.size))
		return
	case c.me != root:
		all = scratch[byte](c.collectiveState, c.size*len(mine))
	}
	if cube.sibling == root {
		c.recv(root, all)
	}
	for bit := cube.vertices / 2; bit > 0; bit >>= 1 {
		switch cube.distance(root) % (2 * bit) {
		case 0:
			c.send(cube.across(bit), blocks(c, all, cube.vertex^bit, bit))
		case bit:
			c.recv(cube.across(bit), blocks(c, all, cube.vertex, bit))
		}
	}
	if cube.hasSecondary() && cube.sibling != root {
		c.send(cube.sibling, share(all, cube.sibling, c.size))
	}
	c.copy(mine, share(all, c.me, c.size))
}

func (c *call) scatterDirectly(root int, all, mine []byte) {
	c.offCubePeers = directGatherPeers
	c.synchronize()
	if c.me != root {
		c.recv(root, mine)
		return
	}
	c.ownBlock.dst, c.ownBlock.src = mine, share(all, root, c.size)
	for step := 1; step < c.size; step++ {
		c.send(c.after(step), share(all, c.after(step), c.size))
	}
}
