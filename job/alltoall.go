package job

import "context"

// Up to smallAlltoall bytes a block, forwarding blocks log N times costs less than a
// message, and a connection, for every pair.
const smallAlltoall = 256

// Alltoall cuts in and out into Size equal blocks, and puts block j of rank i's in
// into block i of rank j's out. The two have one length on all ranks, and must not
// overlap.
func (g *Group) Alltoall(ctx context.Context, in, out []byte) error {
	var c call
	block := len(in) / g.team.size
	c.begin(ctx, g, sign(kindAlltoall, 0, 0, block))
	switch {
	case len(in) != block*c.size || len(out) != len(in):
		c.refuse("in has %d bytes and out %d: they must have the same, a multiple of the %d ranks", len(in), len(out), c.size)
	case overlap(in, out):
		c.refuse("in and out overlap")
	}
	switch {
	case !c.ok():
	case block <= smallAlltoall && c.size > 3:
		c.alltoallByForwarding(in, out)
	default:
		c.alltoallByPairs(in, out)
	}
	return c.end()
}

func (c *call) alltoallByPairs(in, out []byte) {
	c.strangers = everyone
	c.open()
	c.copy(share(out, c.me, c.size), share(in, c.me, c.size))
	for step := 1; step < c.size; step++ {
		to, from := c.after(step), c.after(-step)
		c.exchange(to, share(in, to, c.size), from, share(out, from, c.size))
	}
}

// alltoallByForwarding is Bruck's algorithm. A block that must go so many places
// round makes one hop for each bit of that number. On every member it lies where a
// block that has come so far belongs.
func (c *call) alltoallByForwarding(in, out []byte) {
	c.strangers = powersAway
	c.open()
	place := func(journey int) []byte { return share(out, c.after(-journey), c.size) }
	for journey := range c.size {
		c.copy(place(journey), share(in, c.after(journey), c.size))
	}
	room := scratch[byte](c.team, len(in)) // at most half of the blocks hop at once
	block := len(in) / c.size
	for bit := 1; bit < c.size; bit <<= 1 {
		length := 0
		for journey := bit; journey < c.size; journey = (journey + 1) | bit {
			c.copy(room[length:], place(journey))
			length += block
		}
		arriving := room[length : 2*length]
		c.exchange(c.after(bit), room[:length], c.after(-bit), arriving)
		for journey := bit; journey < c.size; journey = (journey + 1) | bit {
			c.copy(place(journey), arriving)
			arriving = arriving[block:]
		}
	}
}

func powersAway(me, size, _ int) (members []int) {
	for bit := 1; bit < size; bit <<= 1 {
		members = append(members, (me+bit)%size, (me-bit+size)%size)
	}
	return members
}
