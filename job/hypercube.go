package job

import "math/bits"

// A cube lays a group out on a hypercube, so that a member talks to about log2 N
// others, and to the same ones in nearly every collective.
//
// If N is no power of two, each of the first few vertices holds two neighbouring
// members: an even one, the primary, which acts for both, and an odd one, its secondary.
type cube struct {
	vertices int // a power of two
	doubled  int // how many of them hold two members

	vertex    int  // this member's
	sibling   int  // the other member there, or noMember
	secondary bool // the sibling acts for this member
}

func newCube(me, size int) cube {
	c := cube{vertices: 1 << (bits.Len(uint(size)) - 1), sibling: noMember}
	c.doubled = size - c.vertices
	c.vertex = c.vertexOf(me)
	if c.vertex < c.doubled {
		c.sibling, c.secondary = me^1, me&1 == 1
	}
	return c
}

func (c *cube) vertexOf(member int) int { return member - min((member+1)/2, c.doubled) }

// primary returns the member that acts for a vertex. Since members lie in order, vertices
// a up to b hold the members primary(a) up to primary(b).
func (c *cube) primary(vertex int) int { return vertex + min(vertex, c.doubled) }

// members returns those on the run of so many vertices that includes this one. The run is a
// power of two.
func (c *cube) members(vertex, run int) (first, end int) {
	vertex &^= run - 1
	return c.primary(vertex), c.primary(vertex + run)
}

// across returns the member at the other end of the edge that flips this bit.
func (c *cube) across(bit int) int { return c.primary(c.vertex ^ bit) }

// lower reports whether this vertex comes before the one across bit.
func (c *cube) lower(bit int) bool { return c.vertex&bit == 0 }

// distance is how this vertex differs from a member's. In the binomial tree with
// that member at its root, the highest bit that is set leads to the parent.
func (c *cube) distance(member int) int { return c.vertex ^ c.vertexOf(member) }

// hasSecondary reports whether this member acts for its sibling.
func (c *cube) hasSecondary() bool { return c.sibling != noMember && !c.secondary }

func (c *cube) neighbours() (members []int) {
	if c.sibling != noMember {
		members = append(members, c.sibling)
	}
	for bit := 1; bit < c.vertices && !c.secondary; bit <<= 1 {
		members = append(members, c.across(bit))
	}
	return members
}

// halves cuts data in two for the edge that flips bit: the part that this vertex
// looks after, and the part that the other does.
func halves[T Number](c *cube, bit int, data []T) (ours, theirs []T) {
	middle := len(data) / 2
	if c.lower(bit) {
		return data[:middle], data[middle:]
	}
	return data[middle:], data[:middle]
}
