package fabrictest

import (
	"bytes"
	"sync"
)

// released is a buffer whose operation has ended, so nothing may touch it again. A
// rule can check that only on its own buffers. So when one is passed to the other
// process, it is scribbled on here, and checked before the test case ends.
type released []byte

// maxReleased is how many bytes of released buffers wait to be checked.
const maxReleased = 32 << 20

type bufferQueue struct {
	mu      sync.Mutex // guards both
	buffers [][]byte
	size    int
}

// release returns what the operation left in buf.
func (t *testCase) release(buf released) []byte {
	left := bytes.Clone(buf)
	scribble(buf)
	q := &t.released
	q.mu.Lock()
	q.buffers, q.size = append(q.buffers, buf), q.size+len(buf)
	q.mu.Unlock()
	t.checkReleased(maxReleased)
	return left
}

// checkReleased checks and drops the oldest buffers, until at most keep bytes are left.
func (t *testCase) checkReleased(keep int) {
	q := &t.released
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.size > keep {
		buf := q.buffers[0]
		q.buffers[0], q.buffers, q.size = nil, q.buffers[1:], q.size-len(buf)
		if !scribbled(buf) {
			t.flagf("a buffer of %d bytes was written after its operation had ended", len(buf))
		}
	}
}
