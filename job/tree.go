package job

// A tree is one rank's place in a binomial tree. Below a rank are those that follow it, up to end.
type tree struct{ rank, size int }

func (t tree) parent() int { return t.rank & (t.rank - 1) }

func (t tree) end(rank int) int {
	if rank == 0 {
		return t.size
	}
	return min(rank+rank&-rank, t.size)
}

func (t tree) children() []int {
	var children []int
	for step := 1; t.rank+step < t.end(t.rank); step *= 2 {
		children = append(children, t.rank+step)
	}
	return children
}

func (t tree) neighbours() []int {
	if t.rank == 0 {
		return t.children()
	}
	return append(t.children(), t.parent())
}

// toward returns the neighbour that is on the way to another rank.
func (t tree) toward(rank int) int {
	for _, child := range t.children() {
		if child <= rank && rank < t.end(child) {
			return child
		}
	}
	return t.parent()
}
