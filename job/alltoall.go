package job

import "context"

// Up to smallAlltoall bytes a block, forwarding blocks log N times costs less than a
// message, and a connection, for every pair.
const smallAlltoall = 256

// Alltoall cuts in and out into Size equal blocks, and puts block j of rank i's in
// into block i of rank j's out. The two have one length on all ranks, and must not
// overlap.
func (g *Group) Alltoall(ctx context.Context, in, out []byte) error {
	return new(call).runAlltoall(ctx, g, in, out)
}

func (c *call) runAlltoall(ctx context.Context, g *Group, in, out []byte) error {
	block := len(in) / g.coll.size
	c.begin(ctx, g, sign(kindAlltoall, 0, 0, block))
	switch {
	case len(in) != block*c.size || len(out) != len(in):
		c.failArgument("in has %d bytes and out %d: they must have the same, a multiple of the %d ranks", len(in), len(out), c.size)
	case overlap(in, out):
		c.failArgument("in and out overlap")
	}
	switch {
	case !c.ok():
	case block <= smallAlltoall && c.size > 3:
		c.alltoallBruck(in, out)
	default:
		c.alltoallByPairs(in, out)
	}
	return c.end()
}

func (c *call) alltoallByPairs(in, out []byte) {
	c.offCubePeers = allMembers
	c.synchronize()
	c.copy(share(out, c.me, c.size), share(in, c.me, c.size))
	for step := 1; step < c.size; step++ {
		to, from := c.after(step), c.after(-step)
		c.exchange(to, share(in, to, c.size), from, share(out, from, c.size))
	}
}

// alltoallBruck is Bruck's algorithm. A block that must go so many places
// round makes one hop for each bit of that number. On every member it lies where a
// block that has come so far belongs.
func (c *call) alltoallBruck(in, out []byte) {
	c.offCubePeers = bruckPeers
	c.synchronize()
	place := func(offset int) []byte { return share(out, c.after(-offset), c.size) }
	for offset := range c.size {
		c.copy(place(offset), share(in, c.after(offset), c.size))
	}
	room := scratch[byte](c.collectiveState, len(in)) // at most half of the blocks hop at once
	block := len(in) / c.size
	for bit := 1; bit < c.size; bit <<= 1 {
		length := 0
		for offset := bit; offset < c.size; offset = (offset + 1) | bit {
			c.copy(room[length:], place(offset))
			length += block
		}
		arriving := room[length : 2*length]
		c.exchange(c.after(bit), room[:length], c.after(-bit), arriving)
		for offset := bit; offset < c.size; offset = (offset + 1) | bit {
			c.copy(place(offset), arriving)
			arriving = arriving[block:]
		}
	}
}

func bruckPeers(me, size, _ int) (members []int) {
	for bit := 1; bit < size; bit <<= 1 {
		members = append(members, (me+bit)%size, (me-bit+size)%size)
	}
	return members
}
