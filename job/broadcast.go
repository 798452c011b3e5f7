package job

import "context"

// From largeBroadcast bytes, sending the data twice in pieces beats sending it whole
// log N times.
const largeBroadcast = 256 << 10

// Broadcast copies root's data into every other rank's, which has the same length.
func (g *Group) Broadcast(ctx context.Context, root int, data []byte) error {
	var c call
	c.begin(ctx, g, sign(kindBroadcast, 0, root, len(data)))
	c.checkRoot(root)
	if c.open(); c.ok() {
		c.broadcast(root, data)
	}
	return c.end()
}

func (c *call) broadcast(root int, data []byte) {
	cube := &c.cube
	switch {
	case cube.guest && c.me == root:
		c.send(cube.mate, data)
		return
	case cube.guest:
		c.recv(cube.mate, data)
		return
	case cube.mate == root:
		c.recv(root, data)
	}
	if len(data) >= largeBroadcast && cube.vertices > 2 {
		c.spread(1, cube.distance(root), data)
	} else {
		for bit := 1; bit < cube.vertices; bit <<= 1 {
			c.descend(bit, cube.distance(root), data, data)
		}
	}
	if cube.hosts() && cube.mate != root {
		c.send(cube.mate, data)
	}
}

// descend is one level of a binomial tree, in which the vertices that have been
// reached each reach one more.
func (c *call) descend(bit, distance int, data, into []byte) {
	if distance < bit {
		c.send(c.cube.across(bit), data)
	} else if distance < 2*bit {
		c.recv(c.cube.across(bit), into)
	}
}

// spread scatters halves down the tree, and on the way back has each pair of
// vertices make up what the other lacks.
func (c *call) spread(bit, distance int, data []byte) {
	if bit == c.cube.vertices {
		return
	}
	ours, theirs := halves(&c.cube, bit, data)
	c.descend(bit, distance, theirs, ours)
	c.spread(bit<<1, distance, ours)
	if distance < 2*bit {
		c.descend(bit, distance, ours, theirs) // the parent has had all of it from the start
	} else {
		c.swap(bit, ours, theirs)
	}
}
