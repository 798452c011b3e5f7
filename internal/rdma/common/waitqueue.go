package common

// A Waiter can wait in a WaitQueue. Embedding a [WaitEntry] supplies the rest.
type Waiter interface {
	// Resume is called when there may be room again.
	Resume()

	entry() *WaitEntry
}

// A WaitEntry keeps its Waiter from being in a WaitQueue twice.
type WaitEntry struct{ queued bool }

func (e *WaitEntry) entry() *WaitEntry { return e }

// Queued reports whether its Waiter is in a WaitQueue.
func (e *WaitEntry) Queued() bool { return e.queued }

// A WaitQueue holds the connections that wait for a buffer, or for room in a queue.
type WaitQueue struct{ waiting, spare []Waiter }

// Add queues a Waiter, unless it is queued already.
func (q *WaitQueue) Add(w Waiter) {
	if e := w.entry(); !e.queued {
		e.queued = true
		q.waiting = append(q.waiting, w)
	}
}

// Empty reports whether none has been added since the last Resume began.
func (q *WaitQueue) Empty() bool { return len(q.waiting) == 0 }

// Resume empties the queue and resumes each Waiter, which may add itself again.
func (q *WaitQueue) Resume() {
	if q.Empty() {
		return
	}
	resuming := q.waiting
	q.waiting = q.spare[:0]
	for i := range resuming {
		w := resuming[(i+1)%len(resuming)] // the first goes last, so that none always gets the free buffers
		w.entry().queued = false
		w.Resume()
	}
	clear(resuming)
	q.spare = resuming
}
