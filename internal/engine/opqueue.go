package engine

import (
	"github.com/weft-fabric/weft/internal/container/fifo"
)

// An opQueue is a queue of operations. One that ends elsewhere, as by
// cancellation, is skipped when its turn comes.
type opQueue struct {
	line    fifo.Queue[Request]
	sweepAt int
}

func (q *opQueue) push(o *op) {
	if n := q.line.Len(); n >= q.sweepAt {
		for range n {
			r := q.line.Pop()
			if r.pending() {
				q.line.Push(r)
			}
		}
		q.sweepAt = 2*q.line.Len() + 16
	}
	q.line.Push(o.request())
}

// front returns the first operation that is still pending, or nil.
func (q *opQueue) front() *op {
	for q.line.Len() > 0 {
		if r := q.line.At(0); r.pending() {
			return r.op
		}
		q.line.Pop()
	}
	return nil
}

// pop removes what front returned, without ending it.
func (q *opQueue) pop() { q.line.Pop() }

// finishAll ends every operation.
func (q *opQueue) finishAll(cause error) {
	for o := q.front(); o != nil; o = q.front() {
		o.finish(cause)
	}
}
