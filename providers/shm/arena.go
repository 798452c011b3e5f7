package shm

import "time"

// A writer starts with small bodies in the ring and others in the start of the arena, so that a pair
// touches little memory. A line is cheapest to write once it has left the reader's own cache, so a
// busy writer grows: it goes round the whole arena, with shorter bodies too. One that is no longer
// busy frees the pages that this took.

const (
	// A writer is busy if it sends this much between two sweeps, in bodies over grownInline.
	busyBytes = 1 << 20

	// maxGrown is how many of a port's writers may have grown.
	maxGrown = 16

	// shrinkAfter is thousands of times what it costs to bring the pages in again.
	shrinkAfter = 2 * time.Second
)

// growth is how much a writer has needed its arena lately.
type growth struct {
	sent   int // bytes since the last sweep
	busyAt time.Time

	holds bool   // it has pages past the first part, and counts towards maxGrown
	until uint64 // the writer's arenaBytes when it last could use those
}

func (c *conn) noteSent(size int) {
	g := &c.growth
	g.sent += size
	if c.out.grown || g.sent < busyBytes {
		return
	}
	if !g.holds && c.port.grown < maxGrown {
		g.holds = true
		c.port.grown++
	}
	c.out.grown = g.holds
}

// shrinkIfIdle is a sweep's look at both arenas. The reader says exactly how far it has read, since
// the writer cannot free pages that may hold a message.
func (c *conn) shrinkIfIdle(now time.Time) {
	if c.in.arenaFreed != c.in.arenaBytes {
		c.returnRoom()
	}
	g, w := &c.growth, &c.out
	if g.sent >= busyBytes {
		g.busyAt = now
	}
	g.sent = 0
	if w.grown && now.Sub(g.busyAt) >= shrinkAfter {
		w.grown, g.until = false, w.arenaBytes
	}
	if g.holds && !w.grown && w.arenaRead.Load() >= g.until {
		releasePages(w.arena[firstArena+loneGap+maxBody:])
		c.endGrowth()
	}
}

func (c *conn) endGrowth() {
	if c.growth.holds {
		c.growth.holds = false
		c.port.grown--
	}
}
