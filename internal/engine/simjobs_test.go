package engine

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/schedule"
)

// simWorkers run an endpoint's jobs in any order, and some steps after they were queued.
type simWorkers struct{ queued, ran []schedule.Job }

func (w *simWorkers) step(e *Endpoint, rng *rand.Rand) {
	for e.loop.Jobs.Len() > 0 {
		w.queued = append(w.queued, e.loop.Jobs.Pop())
	}
	later := func(list *[]schedule.Job, act func(schedule.Job)) {
		*list = slices.DeleteFunc(*list, func(j schedule.Job) bool {
			now := rng.IntN(4) > 0
			if now {
				act(j)
			}
			return now
		})
	}
	later(&w.queued, func(j schedule.Job) {
		j.Work.Run()
		w.ran = append(w.ran, j)
	})
	later(&w.ran, e.loop.Finish)
	e.flush()
}

// step is one pass of progress with all of its jobs, for a test that has no goroutines.
func (e *Endpoint) step() (busy bool) {
	busy = e.progress(true)
	for e.loop.Jobs.Len() > 0 {
		j := e.loop.Jobs.Pop()
		j.Work.Run()
		e.loop.Finish(j)
		e.flush()
	}
	return busy
}

// A simJob is a provider's job.
type simJob struct{ run, done func() }

func (j *simJob) Run()  { j.run() }
func (j *simJob) Done() { j.done() }

// offloadLent holds a lent frame back until a job has read it.
func (c *simConn) offloadLent(f *simFrame) {
	n, lent, want := c.port.net, f.body, slices.Clone(f.body)
	f.inJob = n.offloads && c.sink.(provider.Offloader).OffloadLent(&simJob{
		run: func() {
			n.jobs++
			// A region may be written meanwhile, so only a buffer that was cleared for reuse tells.
			n.misused = n.misused || !bytes.Equal(lent, want) && len(lent) > 8 && bytes.Count(lent, []byte{0}) == len(lent)
			f.body = slices.Clone(lent)
		},
		done: func() { f.inJob = false },
	}, f.token)
}

// offloadLanding has a job place part of a lent frame, and reports whether it will.
func (c *simConn) offloadLanding(f *simFrame, dst []byte, end int) bool {
	src := slices.Clone(f.body[f.placed:end])
	f.inJob = c.port.net.offloads && dst != nil && c.sink.(provider.Offloader).OffloadLanding(&simJob{
		run: func() {
			c.port.net.jobs++
			copy(dst, src)
		},
		done: func() {
			f.placed, f.inJob = end, false
			c.port.net.filling = slices.DeleteFunc(c.port.net.filling, func(l simLanding) bool { return l.frame == f })
		},
	}, &f.head)
	if f.inJob {
		c.port.net.filling = append(c.port.net.filling, simLanding{f, dst})
	}
	return f.inJob
}

type simLanding struct {
	frame *simFrame
	dst   []byte
}

// checkLanding notes a landing place that a job is still filling.
func (n *simNet) checkLanding(dst []byte) {
	last := func(b []byte) *byte { return &b[:cap(b)][cap(b)-1] }
	for _, l := range n.filling {
		other := l.dst
		if len(dst) > 0 && last(dst) == last(other) && cap(dst)-len(dst) < cap(other) && cap(other)-len(other) < cap(dst) {
			n.overlapped = true
		}
	}
}
