package job

import "sync"

// A member may withdraw from Shrink and still be in the new group. It then never opens that
// group, or closes it before others can hear of that. So each member that takes the group from
// Shrink sends its neighbours a noticeContact. A neighbour that has withdrawn answers that it has
// closed the group, and has sent no contact of its own before that.

// takers is that state, in a group that Shrink has made.
type takers struct {
	mu      sync.Mutex
	awaited map[int]bool // the neighbours whose contact has not come
}

func (t *takers) await(neighbours []int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.awaited = map[int]bool{}
	for _, member := range neighbours {
		t.awaited[member] = true
	}
}

func (t *takers) add(member int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.awaited, member)
}

// lacks reports whether a member is a neighbour that has not taken the group.
func (t *takers) lacks(member int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.awaited[member]
}

func (g *Group) announceTaken() {
	for _, member := range g.coll.cube.neighbours() {
		g.contact(member)
	}
}
