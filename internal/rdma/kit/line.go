package kit

// A Waiter is one who may wait in a Line. Embedding a [Place] supplies the rest.
type Waiter interface {
	// Resume is its turn, when there may be room again.
	Resume()

	place() *Place
}

// A Place keeps its Waiter from being in a Line twice.
type Place struct{ taken bool }

func (p *Place) place() *Place { return p }

// InLine reports whether its Waiter has a turn to come.
func (p *Place) InLine() bool { return p.taken }

// A Line holds those who wait for a buffer, or for room in a queue.
type Line struct{ waiting, spare []Waiter }

// Join adds one who is not in the line yet, and otherwise does nothing.
func (l *Line) Join(who Waiter) {
	if p := who.place(); !p.taken {
		p.taken = true
		l.waiting = append(l.waiting, who)
	}
}

// Empty reports whether nobody has joined since the last Resume began.
func (l *Line) Empty() bool { return len(l.waiting) == 0 }

// Resume gives each a turn, in which they may join again.
func (l *Line) Resume() {
	if l.Empty() {
		return
	}
	turn := l.waiting
	l.waiting = l.spare[:0]
	for i := range turn {
		who := turn[(i+1)%len(turn)] // the first goes last, so that nobody always has the first pick
		who.place().taken = false
		who.Resume()
	}
	clear(turn)
	l.spare = turn
}
