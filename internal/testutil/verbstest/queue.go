package verbstest

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
)

// A queue's descriptor is a timer, so that work which takes time needs no goroutine: it moves on when polled.
type queue struct {
	*device
	fd                    int
	armed                 bool
	alarm                 time.Time
	capacity, sharedDepth int
	done                  []completion
	shared                []rdma.Work
	timed                 []*qp // ours, whose oldest work waits for a time
	refused               []*qp // others', whose oldest work waits for a shared receive
}

type completion struct {
	rdma.Completion
	from  *qp
	frees int // entries in its send queue
}

func (d *device) NewQueue(completions, sharedReceives int) (rdma.Queue, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	defer d.locked()()
	q := &queue{device: d, fd: fd, capacity: completions, sharedDepth: sharedReceives}
	d.queues = append(d.queues, q)
	return q, nil
}

func (q *queue) FD() int      { return q.fd }
func (q *queue) Close() error { return unix.Close(q.fd) }

func (*queue) NewSRD(rdma.SRDShape) (rdma.SRD, error) { return nil, errors.ErrUnsupported }

func (q *queue) Resize(completions int) error {
	defer q.locked()()
	q.capacity = completions
	q.count.Resizes++
	return nil
}

func (q *queue) setTimer(after time.Duration) {
	if err := unix.TimerfdSettime(q.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(after))}, nil); err != nil {
		q.fabric.t.Errorf("verbstest: %v", err)
	}
}

func (q *queue) signalAt(at time.Time) {
	if q.armed && (q.alarm.IsZero() || at.Before(q.alarm) && time.Now().Before(q.alarm)) {
		q.alarm = at
		q.setTimer(max(time.Until(at), 1))
	}
}

func (q *queue) Arm() error {
	defer q.locked()()
	q.armed, q.alarm = true, time.Time{}
	q.setTimer(0)
	for _, p := range q.timed {
		q.signalAt(p.wakeAt)
	}
	return nil
}

func (q *queue) add(c completion) {
	if len(q.done) == q.capacity {
		q.fabric.t.Errorf("verbstest: a completion queue of %d entries overran", q.capacity)
	}
	q.done = append(q.done, c)
	q.signalAt(time.Now())
}

func (q *queue) Poll(receives []rdma.Work, into []rdma.Completion) (int, error) {
	defer q.locked()()
	for _, w := range receives {
		if len(q.shared) == q.sharedDepth || slices.ContainsFunc(q.shared, func(other rdma.Work) bool { return other.ID == w.ID }) {
			q.fabric.t.Errorf("verbstest: receive %d is posted twice, or to a full queue", w.ID)
		}
		q.shared = append(q.shared, w)
	}
	if len(receives) > 0 {
		retry(&q.refused)
	}
	if now := time.Now(); slices.ContainsFunc(q.timed, func(p *qp) bool { return !now.Before(p.wakeAt) }) {
		retry(&q.timed)
	}
	n := min(len(into), len(q.done))
	for i, c := range q.done[:n] {
		into[i] = c.Completion
		c.from.used -= c.frees
	}
	q.done = q.done[:copy(q.done, q.done[n:])]
	return n, nil
}

func retry(list *[]*qp) {
	waiting := *list
	*list = nil
	for _, p := range waiting {
		p.waiting = false
		p.advance()
	}
}
