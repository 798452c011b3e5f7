// Package tuner finds the quicker of two ways to move a message, by timing them.
//
// Between processes, two overlapping copies through shared memory take half as long
// as one by the kernel if the cores share a cache, and twice as long if not. They also
// need the sender to be attending. Neither can be known beforehand, and both change.
package tuner

import (
	"math/bits"
	"time"
)

// A Way is how a receiver gets a message's bytes.
type Way uint8

// The ways.
const (
	Pull Way = iota // it reads the sender's memory
	Push            // it asks the sender for chunks
)

const (
	// MaxSize is where pulling always wins, as both sides then copy a share.
	MaxSize = 256 << 10

	// A spell is a run of messages that go one way and are timed together. It ends
	// when none is under way, or after this many bytes.
	maxSpell = 4 << 20

	// Of each cycle of spells, the first few try both ways, twice each to warm the caches.
	cycle, trials = 256, 4
)

// A Tuner is for one peer. The zero value is ready.
type Tuner struct {
	classes [4]class // by size, halving from MaxSize

	class *class // of the spell under way, or nil
	way   Way
	began time.Duration
	bytes int
}

type class struct {
	cost   [2]time.Duration // of a mebibyte, by Way; zero until it is known
	spells int
}

// Idle reports whether Begin is due before the next message.
func (t *Tuner) Idle() bool { return t.class == nil }

// Begin starts a spell with a message of up to MaxSize.
func (t *Tuner) Begin(now time.Duration, size int) {
	c := &t.classes[min(bits.Len(uint(MaxSize/size))-1, len(t.classes)-1)]
	t.class, t.way, t.began, t.bytes = c, Pull, now, 0
	if turn := c.spells % cycle; turn < trials && turn >= trials/2 || turn >= trials && c.cost[Push] < c.cost[Pull] {
		t.way = Push
	}
	c.spells++
}

// Way is that of the current spell.
func (t *Tuner) Way() Way { return t.way }

// Arrived counts a message, and reports whether the spell is long enough to End.
func (t *Tuner) Arrived(size int) bool {
	t.bytes += size
	return t.bytes >= maxSpell
}

// End learns from the spell. A good one is believed at once, and a bad one only
// in part, since it may have been interrupted.
func (t *Tuner) End(now time.Duration) {
	cost := &t.class.cost[t.way]
	if t.class = nil; t.bytes == 0 {
		return
	}
	sample := max(1, min(now-t.began, time.Second)<<20/time.Duration(t.bytes))
	if *cost == 0 || sample < *cost {
		*cost = sample
	} else {
		*cost += min(sample-*cost, 2**cost) / 4
	}
}
