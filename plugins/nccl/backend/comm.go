package backend

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

const (
	maxRequests = 32 // that NCCL may have on one comm

	// goodbye is the tag of a sender's last message, and its id in a queue. Its data is how many sends succeeded in a row.
	goodbye = math.MaxUint64
)

var errAborted = errors.New("this comm was aborted, by deregistering a buffer that was in use")

// A comm is one end of a connection. NCCL posts and tests on one thread, and closes on another.
type comm struct {
	session  *session
	space    fabric.Space
	peer     *fabric.Peer
	peerName string
	sends    bool

	mu       sync.Mutex // guards the rest
	queue    fabric.Queue
	requests [maxRequests]request // a request's index is its id in the queue
	outcomes [maxRequests]fabric.Completion
	next     uint64 // the number of the next message
	end      uint64 // if ended, that of the first which will not arrive
	ended    bool
	aborted  bool
}

type request struct {
	state  requestState
	op     fabric.Request
	number uint64
	region ref
	stage  *stage // if the GPU polls its buffer
	size   int
	err    error
}

type requestState uint8

const (
	free requestState = iota
	pending
	finished
)

func newReceiver(s *session, space fabric.Space, from *fabric.Peer, name string) *comm {
	c := &comm{session: s, space: space, peer: from, peerName: name}
	space.PostRecv(fabric.Match{From: from, Tag: goodbye}, nil).Notify(&c.queue, goodbye)
	return c
}

// post starts a send or a receive. It gives zero if the comm is full, and NCCL then tries again.
func post(r ref, buf []byte, polled bool, region ref) (ref, error) {
	c, err := comms.get(r)
	if err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.aborted {
		return 0, errAborted
	}
	i := slices.IndexFunc(c.requests[:], func(q request) bool { return q.state == free })
	if i < 0 {
		return 0, nil
	}
	q := &c.requests[i]
	*q = request{state: pending, number: c.next, region: region}
	c.next++
	if polled {
		q.stage = newStage(buf)
		buf = q.stage.own
	}
	if c.sends {
		// Synchronous, since a rank may end as soon as its sends are done, with no call that could deliver them.
		q.op = c.space.PostSendSync(c.peer, fabric.Tag(q.number), buf)
	} else {
		// With a tag of its own, a receive never takes the message after one that was withdrawn, and can always be cancelled.
		q.op = c.space.PostRecv(fabric.Match{From: c.peer, Tag: fabric.Tag(q.number)}, buf)
	}
	q.op.Notify(&c.queue, uint64(i))
	c.cancelPastEnd()
	return r*maxRequests + ref(i), nil
}

// test makes progress, and frees a request that has succeeded. One that has failed goes on failing.
func test(r ref) (done bool, size int, err error) {
	c, err := comms.get(r / maxRequests)
	if err != nil {
		return false, 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	q := &c.requests[r%maxRequests]
	if q.state == pending {
		c.record(c.queue.Poll(c.outcomes[:]))
	}
	switch {
	case q.state == free:
		return false, 0, errUnknown
	case q.state == pending:
		return false, 0, nil
	case q.err != nil:
		return false, 0, c.explain(q)
	}
	q.state = free
	return true, q.size, nil
}

func (c *comm) record(count int) {
	for _, o := range c.outcomes[:count] {
		if o.ID != goodbye {
			q := &c.requests[o.ID]
			q.state, q.size, q.err = finished, o.Status.Size, o.Err
			if q.stage != nil && o.Err == nil {
				q.stage.deliver(q.size)
			}
			q.stage = nil
		} else if o.Err == nil { // otherwise the requests fail too
			c.ended, c.end = true, o.Status.Data
			c.cancelPastEnd()
		}
	}
}

func (c *comm) cancelPastEnd() {
	for i := 0; c.ended && i < len(c.requests); i++ {
		if q := &c.requests[i]; q.state == pending && q.number >= c.end {
			q.op.Cancel()
		}
	}
}

func (c *comm) explain(q *request) error {
	what, err := "receiving from", q.err
	if c.sends {
		what = "sending to"
	}
	switch {
	case c.aborted:
		err = errAborted
	case errors.Is(err, context.Canceled):
		err = fmt.Errorf("%w: it destroyed or aborted its communicator", fabric.ErrPeerClosed)
	case errors.Is(err, fabric.ErrTruncated):
		err = fmt.Errorf("%w; give every rank the same collective sizes and NCCL settings", err)
	}
	return fmt.Errorf("%s %s: %w", what, c.peerName, err)
}

// release returns once nothing uses a region. In an abort, NCCL frees its memory next, and only then closes the comm.
func release(r, region ref) error {
	c, err := comms.get(r)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.ContainsFunc(c.requests[:], func(q request) bool { return q.state == pending && q.region == region }) {
		c.abort()
	}
	return nil
}

func (c *comm) owner() *session { return c.session }

func (c *comm) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.abort()
}

// abort takes back every buffer, and fails the other end's requests. It waits for copies under way here, not for the peer.
func (c *comm) abort() {
	if c.aborted {
		return
	}
	c.aborted, c.ended, c.end = true, true, 0
	if !c.sends {
		_ = c.space.Close() // it fails only for another kind of space
	}
	c.cancelPastEnd()
	for slices.ContainsFunc(c.requests[:], func(q request) bool { return q.state == pending }) {
		count, err := c.queue.Wait(context.Background(), c.outcomes[:])
		if err != nil { // the endpoint has closed, and ended them all
			return
		}
		c.record(count)
	}
	if c.sends {
		succeeded := c.next
		for _, q := range c.requests {
			if q.err != nil {
				succeeded = min(succeeded, q.number)
			}
		}
		c.space.Expendable().PostSendv(c.peer, fabric.Envelope{Tag: goodbye, Data: succeeded}).Done() // which sends it now
	}
}
