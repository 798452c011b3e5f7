package fabric

import (
	"context"

	"github.com/weft-fabric/weft/internal/engine"
)

// Status describes a message that was sent or received.
type Status struct {
	From *Peer // the other side: for a send, the receiver
	Tag  Tag
	Len  int // bytes placed in the buffer, or sent
	Size int // the message's length; above Len if it was truncated

	Data uint64 // that of the message's [Envelope], or the old value that a posted atomic found
}

func statusOf(s *engine.Status) Status {
	return Status{From: (*Peer)(s.From), Tag: Tag(s.Tag), Len: s.Len, Size: s.Size, Data: s.Data}
}

// A Request is a posted operation. It is a small value that may be copied. Its
// outcome is given once, by Wait or through a Queue; after that it is stale.
type Request struct{ inner engine.Request }

// Wait returns the outcome. If ctx ends first, Wait cancels the operation and
// returns when its buffer is safe, with ctx's error unless it completed after
// all. A stale request gives [ErrStale].
func (r Request) Wait(ctx context.Context) (Status, error) {
	if from, tag, length, size, data, ok := r.inner.TryWait(); ok {
		return Status{(*Peer)(from), Tag(tag), length, size, data}, nil
	}
	from, tag, length, size, data, err := r.inner.WaitApart(ctx)
	return Status{(*Peer)(from), Tag(tag), length, size, data}, err
}

// Done makes progress and reports whether Wait would return at once.
func (r Request) Done() bool { return r.inner.Done() }

// Cancel asks the operation to end early, and does not wait. The outcome is then
// [context.Canceled], unless the operation completed first. A cancelled receive
// consumes no message. A cancelled send arrives whole or not at all.
func (r Request) Cancel() { r.inner.Cancel() }

// Notify sends the outcome to q, marked with id, in place of Wait. Cancel still
// works afterwards.
func (r Request) Notify(q *Queue, id uint64) { r.inner.Notify(&q.inner, id) }

// A Queue collects the outcomes of many requests. The zero value is ready to
// use, and must not be copied after that. It belongs to the endpoint of its first
// request; requests of other endpoints work too, but cost a goroutine each.
type Queue struct{ inner engine.Queue }

// A Completion is the outcome of a request that was passed to [Request.Notify].
type Completion struct {
	ID     uint64
	Status Status
	Err    error
}

// Wait fills into with outcomes, oldest first, waiting until there is at least
// one. If ctx ends it returns ctx's error and cancels nothing. Once the endpoint
// is closed and the queue is empty, it gives [ErrClosed].
func (q *Queue) Wait(ctx context.Context, into []Completion) (int, error) {
	return q.inner.Wait(ctx, len(into), filling(into))
}

// Poll makes progress, fills into with the outcomes that there are, oldest first, and returns
// how many. It never blocks.
func (q *Queue) Poll(into []Completion) int { return q.inner.Poll(len(into), filling(into)) }

// Spin is Poll for a thread that owns a core and polls in a loop, as an MPI rank does. It looks many
// times before it gives up, and copies large messages itself where Poll would wake another thread.
func (q *Queue) Spin(into []Completion) int { return q.inner.Spin(len(into), filling(into)) }

func filling(into []Completion) engine.Put {
	return func(i int, id uint64, status *engine.Status, err error) {
		c := &into[i]
		c.ID, c.Err = id, err
		c.Status.From, c.Status.Tag, c.Status.Len, c.Status.Size, c.Status.Data = (*Peer)(status.From), Tag(status.Tag), status.Len, status.Size, status.Data
	}
}
