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

	// The other way's cost falls by this part with each spell, so it is tried again
	// the sooner the nearer it was. That takes about a hundredth of the time.
	doubt = 256

	// The first pushes pay for the pages of shared memory, and so are not held against it.
	warmUp = 512 << 10
)

// A Tuner is for one peer. The zero value is ready.
type Tuner struct {
	classes [3]class // by size, halving from MaxSize

	class *class // of the spell under way, or nil
	began time.Duration
	bytes int

	warmed int // bytes
}

type class struct {
	cost   [2]time.Duration // of a mebibyte, by Way; zero until it is known
	way    Way
	spells int // since it was chosen
}

// Idle reports whether Begin is due before the next message.
func (t *Tuner) Idle() bool { return t.class == nil }

// Begin starts a spell with a message of up to MaxSize.
func (t *Tuner) Begin(now time.Duration, size int) {
	t.class, t.began, t.bytes = &t.classes[min(bits.Len(uint(MaxSize/size))-1, len(t.classes)-1)], now, 0
}

// Way is that of the current spell.
func (t *Tuner) Way() Way { return t.class.way }

// Arrived counts a message, and reports whether the spell is long enough to End.
func (t *Tuner) Arrived(size int) bool {
	t.bytes += size
	return t.bytes >= maxSpell
}

// End learns from the spell.
func (t *Tuner) End(now time.Duration) {
	if t.class.way == Push && t.warmed < warmUp {
		t.warmed += t.bytes
	} else if t.bytes > 0 {
		t.class.learn(max(1, min(now-t.began, time.Second)<<20/time.Duration(t.bytes)))
	}
	t.class = nil
}

// learn believes a good spell at once, and a bad one only in part, since it may have
// been interrupted. A way gets two spells at least, as the first finds cold caches.
func (c *class) learn(sample time.Duration) {
	cost, other := &c.cost[c.way], &c.cost[1-c.way]
	if c.spells++; c.spells == 1 || sample < *cost {
		*cost = sample
	} else {
		*cost += min(sample-*cost, *cost) / 8
	}
	if *other = min(*other-*other/doubt, 4**cost); c.spells >= 2 && *other < *cost {
		c.way, c.spells = 1-c.way, 0
	}
}
