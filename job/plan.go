package job

// Unequal lengths do not fit in a signature, so the opening barrier sums a checksum of them.
// Each member adds a hash of every length that it sends, and subtracts one of every length that
// it expects. All members thus learn of a mismatch between any two, before any data moves.

// A plan is what one member sends and receives in a collective of unequal lengths.
type plan struct {
	in   [][]byte // by member; nil in a gather
	mine []byte   // what a gather sends
	root int      // to whom it does, or allRanks
	out  [][]byte // by member; nil if it receives nothing
}

func (p *plan) sentTo(member int) []byte {
	switch {
	case p.in != nil:
		return p.in[member]
	case p.root == allRanks || p.root == member:
		return p.mine
	}
	return nil
}

func (p *plan) receivedFrom(member int) []byte {
	if p.out == nil {
		return nil
	}
	return p.out[member]
}

// open checks that the members' plans match, and reports whether there is still data to move.
// The algorithm that will move it has these partners off the cube.
func (c *call) open(p *plan, offCubePeers func(me, size, root int) []int) (more bool) {
	switch {
	case !c.ok() || c.size == 1:
		return false
	case c.size == 2:
		// If the totals match and one message has the right length, so has the other.
		data, into := p.sentTo(1-c.me), p.receivedFrom(1-c.me)
		c.signature = sign(c.signature.kind(), 0, c.signature.root(), len(data)+len(into))
		c.swap(1, data, into)
		return false
	}
	c.offCubePeers = offCubePeers
	r := reduction[uint64]{call: *c, op: Sum[uint64]}
	sum := r.scratchWorkspace(1)
	sum[0] = p.checksum(c.me, c.size)
	r.recursiveDoubling(sum, sum)
	*c = r.call
	if c.ok() && sum[0] != 0 {
		c.explainMismatch(p)
	}
	return c.ok()
}

func (p *plan) checksum(me, size int) (sum uint64) {
	for member := range size {
		sum += hashLength(me, member, len(p.sentTo(member))) - hashLength(member, me, len(p.receivedFrom(member)))
	}
	return sum
}

func hashLength(from, to, length int) uint64 {
	return mix(mix(uint64(from)<<32|uint64(to)) + uint64(length))
}

// mix is the finalizer of SplitMix64. It is one-to-one, so a single wrong length always shows.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// explainMismatch exchanges the lengths themselves. A member that expects a wrong one fails,
// and the others wait for its abort.
func (c *call) explainMismatch(p *plan) {
	sent, coming := make([]int64, c.size), make([]int64, c.size)
	for member := range sent {
		sent[member] = int64(len(p.sentTo(member)))
	}
	c.alltoallBruck(Bytes(sent), Bytes(coming))
	for member, length := range coming {
		if wanted := len(p.receivedFrom(member)); c.ok() && int(length) != wanted {
			c.failLength(member, int(length), wanted)
		}
	}
	c.synchronize()
	c.fail(c.me, ErrMismatch)
}
