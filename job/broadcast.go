package job

import "context"

// From largeBroadcast bytes, sending the data twice in pieces beats sending it whole
// log N times.
const largeBroadcast = 256 << 10

// Broadcast copies root's data into every other rank's, which has the same length.
func (g *Group) Broadcast(ctx context.Context, root int, data []byte) error {
	return new(call).runBroadcast(ctx, g, root, data)
}

func (c *call) runBroadcast(ctx context.Context, g *Group, root int, data []byte) error {
	c.begin(ctx, g, sign(kindBroadcast, 0, root, len(data)))
	c.checkRoot(root)
	c.synchronize()
	if c.ok() {
		c.broadcast(root, data)
	}
	return c.end()
}

func (c *call) broadcast(root int, data []byte) {
	cube := &c.cube
	switch {
	case cube.secondary && c.me == root:
		c.send(cube.sibling, data)
		return
	case cube.secondary:
		c.recv(cube.sibling, data)
		return
	case cube.sibling == root:
		c.recv(root, data)
	}
	if len(data) >= largeBroadcast && cube.vertices > 2 {
		c.scatterAllgather(1, cube.distance(root), data)
	} else {
		for bit := 1; bit < cube.vertices; bit <<= 1 {
			c.treeStep(bit, cube.distance(root), data, data)
		}
	}
	if cube.hasSecondary() && cube.sibling != root {
		c.send(cube.sibling, data)
	}
}

// treeStep is one level of a binomial tree, in which each vertex that has the data sends
// it to one more.
func (c *call) treeStep(bit, distance int, data, into []byte) {
	if distance < bit {
		c.send(c.cube.across(bit), data)
	} else if distance < 2*bit {
		c.recv(c.cube.across(bit), into)
	}
}

// scatterAllgather scatters halves down the tree, and on the way back has each pair of
// vertices exchange what the other lacks.
func (c *call) scatterAllgather(bit, distance int, data []byte) {
	if bit == c.cube.vertices {
		return
	}
	ours, theirs := halves(&c.cube, bit, data)
	c.treeStep(bit, distance, theirs, ours)
	c.scatterAllgather(bit<<1, distance, ours)
	if distance < 2*bit {
		c.treeStep(bit, distance, ours, theirs) // the parent has had all of it from the start
	} else {
		c.swap(bit, ours, theirs)
	}
}
