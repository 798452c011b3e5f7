package bulk

import (
	"math/bits"
	"time"
)

// A method is how a receiver gets a transfer's bytes.
type method uint8

const (
	pulled method = iota // it reads the sender's memory
	pushed               // it asks the sender for chunks
)

const (
	// maxTuned is where pulling always wins, as both sides then copy a share.
	maxTuned = 256 << 10

	// A sample is a run of transfers that use one method and are timed together. It ends
	// when none is under way, or after this many bytes.
	maxSample = 4 << 20

	// The other method's cost falls by this part with each sample, so it is tried again
	// the sooner the nearer it was. That takes about a hundredth of the time.
	decay = 256

	// The first pushes pay for the pages of shared memory, and so are not held against it.
	warmUp = 3 << 20
)

// A tuner finds the quicker method for one peer by timing both. The zero value is ready.
//
// Between processes, two overlapping copies through shared memory take half as long
// as one by the kernel if the cores share a cache, and twice as long if not. They also
// need the sender to be polling. Neither can be known beforehand, and both change.
type tuner struct {
	classes [3]sizeClass // halving from maxTuned

	class *sizeClass // of the sample under way, or nil
	began time.Duration
	bytes int

	warmed int // bytes
}

type sizeClass struct {
	cost    [2]time.Duration // of a mebibyte, by method; zero until it is known
	method  method
	samples int // since it was chosen
}

func (t *tuner) sampling() bool { return t.class != nil }

// begin starts a sample with a transfer of up to maxTuned.
func (t *tuner) begin(now time.Duration, size int) {
	t.class, t.began, t.bytes = &t.classes[min(bits.Len(uint(maxTuned/size))-1, len(t.classes)-1)], now, 0
}

func (t *tuner) method() method   { return t.class.method }
func (t *tuner) arrived(size int) { t.bytes += size }
func (t *tuner) full() bool       { return t.bytes >= maxSample }

// end learns from the sample.
func (t *tuner) end(now time.Duration) {
	if t.class.method == pushed && t.warmed < warmUp {
		t.warmed += t.bytes
	} else if t.bytes > 0 {
		t.class.learn(max(1, min(now-t.began, time.Second)<<20/time.Duration(t.bytes)))
	}
	t.class = nil
}

// learn believes a good sample at once, and a bad one only in part, since it may have
// been interrupted. A method gets two samples at least, as the first finds cold caches.
func (c *sizeClass) learn(sample time.Duration) {
	cost, other := &c.cost[c.method], &c.cost[1-c.method]
	c.samples++
	if c.samples == 1 || sample < *cost {
		*cost = sample
	} else {
		*cost += min(sample-*cost, *cost) / 8
	}
	*other = min(*other-*other/decay, 4**cost)
	if c.samples >= 2 && *other < *cost {
		c.method, c.samples = 1-c.method, 0
	}
}
