package job

// ringShare is the least data for each member at which N steps around a ring beat
// log N on the cube, where a secondary doubles the traffic of its primary.
const ringShare = 32 << 10

func (c *call) suitsRing(share int) bool { return c.cube.doubled > 0 && share >= ringShare }

// after returns the member so many places further round, at most once either way.
func (c *call) after(places int) int { return (c.me + places + c.size) % c.size }

func ringNeighbours(me, size, _ int) []int { return []int{(me + 1) % size, (me + size - 1) % size} }

// share returns one member's part of data.
func share[T Number](data []T, member, size int) []T {
	return data[len(data)*member/size : len(data)*(member+1)/size]
}

// ringAllgather gives every member all of data, of which each has its own share.
func ringAllgather[T Number](c *call, data []T) {
	for step := range c.size - 1 {
		ours, theirs := share(data, c.after(-step), c.size), share(data, c.after(-step-1), c.size)
		c.exchange(c.after(1), Bytes(ours), c.after(-1), Bytes(theirs))
	}
}
