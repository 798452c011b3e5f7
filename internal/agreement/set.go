package agreement

// A Set has a bit for each member, from the lowest bit of the first byte. It is sent as it is,
// and never changed.
type Set []byte

// SetLen returns the length of a set of so many members.
func SetLen(size int) int { return (size + 7) / 8 }

func setOf(size int, members []int) Set {
	s := make(Set, SetLen(size))
	for _, member := range members {
		s[member/8] |= 1 << (member % 8)
	}
	return s
}

// Has reports whether a member of the group is in the set.
func (s Set) Has(member int) bool { return s[member/8]>>(member%8)&1 == 1 }

// Members lists those in the set, in order.
func (s Set) Members() (members []int) {
	for member := range 8 * len(s) {
		if s.Has(member) {
			members = append(members, member)
		}
	}
	return members
}

// fits reports whether s is a set of a group of this size.
func (s Set) fits(size int) bool {
	return len(s) == SetLen(size) && s[len(s)-1]>>((size-1)%8) <= 1
}
