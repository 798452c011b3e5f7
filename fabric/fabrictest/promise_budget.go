package fabrictest

import (
	"regexp"
	"slices"
)

// Promise 5: memory is bounded.
var budgetRules = []rule{
	{"budget/sender-waits", "Past the budget, which counts overhead, the sender waits and the log says so once.", onPair(checkSenderWaits, tightBudget)},
	{"budget/overtaking", "A message that is awaited overtakes those that filled the budget.", onPair(checkOvertaking, tightBudget)},
	{"budget/flooder", "One flooding peer starves no other.", onPair(checkFlooder, tightBudget)},
}

const (
	sharedBudget    = 1 << 20
	ownBudget       = 512 << 10 // what each peer has besides
	messageOverhead = 256
)

func tightBudget(_ *testCase, c *endpointConfig) { c.UnmatchedBudget = sharedBudget }

func (p *endpoint) budgetWarnings() int {
	return len(regexp.MustCompile("level=WARN.*budget").FindAllString(readLog(p.handle), -1))
}

// flood posts twice what the budget can hold, and returns once to has noticed.
func (t *testCase) flood(from, to *endpoint, size int) (sends []request) {
	for id := range 2 * (sharedBudget + ownBudget) / (size + messageOverhead) {
		sends = append(sends, from.post(1, id, size))
	}
	t.eventually("a warning about the budget", func() bool {
		sends[0].Done()
		return to.budgetWarnings() > 0
	})
	return sends
}

func (t *testCase) drain(to *endpoint, sends []request, size int) {
	// Posted together, since each announced message takes a round trip to fetch.
	recvSeries(to.space, to.peer, seriesOf(1, slices.Repeat([]int{size}, len(sends))), len(sends))
	t.waitAll(sends...)
}

func checkSenderWaits(t *testCase, a, b *endpoint) {
	for _, size := range []int{min(a.eagerLimit(), 1024), 0} {
		sends := t.flood(a, b, size)
		for id := range 10 {
			t.deliver(b, a, id, small) // time for the sender to overrun, if it would
		}
		held := 0
		for _, send := range sends {
			if send.Done() {
				held += size + messageOverhead
			}
		}
		t.require(held <= sharedBudget+ownBudget, "%d bytes of %d-byte messages went unmatched", held, size)
		t.drain(b, sends, size)
	}
	t.require(b.budgetWarnings() == 1, "the log warned %d times", b.budgetWarnings())
}

func checkOvertaking(t *testCase, a, b *endpoint) {
	size := min(a.eagerLimit(), 4096)
	if size < 8*messageOverhead {
		t.skipf("MaxEager is so low that headers fill the budget as fast as payloads")
	}
	sends := t.flood(a, b, size)
	t.deliver(a, b, 1, small)
	t.deliver(a, b, 2, large)
	t.drain(b, sends, size)
}

func checkFlooder(t *testCase, flooder, b *endpoint) {
	sends := t.flood(flooder, b, small)

	c := t.open()
	fromC := c.connectTo(b)
	// These complete with no receive only if the newcomer has room of its own.
	for id := range 100 {
		c.send(2, id, small)
	}
	for id := range 100 {
		fromC.recv(2, id, small)
	}
	t.stream(c, fromC, 3, t.mixedSizes(200, large))
	t.drain(b, sends, small)
}
