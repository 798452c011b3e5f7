package engine

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/internal/container/freelist"
	"github.com/weft-fabric/weft/internal/schedule"
)

const (
	// A worker ends after this long with no job.
	workerIdle = 500 * time.Millisecond

	// maxWorkers bounds the threads that jobs which wait for pages can take.
	maxWorkers = 1024

	// pollDelay is how long jobs in a row may put off a poll that is due.
	pollDelay = 400 * time.Microsecond
)

// workers are the goroutines that run jobs. A caller runs those of its own transfer's peer, so
// workers are needed only for more at once, or while no such caller waits. The background
// goroutine runs none, so that there is always someone to poll.
//
// One is started at a time, and it starts the next if there is still a queue. So their number
// follows the cores that are free, and the jobs that are waiting for memory.
type workers struct {
	e              *Endpoint
	count          int
	idle           []chan struct{} // the latest last
	retired        freelist.List[worker]
	starting       bool          // one has been woken, and has yet to look at the queue
	busyFor        time.Duration // in all
	streamingUntil time.Duration
	ended          sync.WaitGroup
}

// dispatch makes sure that a worker is on its way to any queued job.
func (w *workers) dispatch() {
	if w.starting || w.e.loop.Jobs.Len() == 0 {
		return
	}
	if last := len(w.idle) - 1; last >= 0 {
		w.idle[last] <- struct{}{}
		w.idle, w.starting = w.idle[:last], true
	} else if w.count < maxWorkers {
		w.count, w.starting = w.count+1, true
		w.ended.Add(1)
		go w.newWorker().run()
	}
}

// A worker's record outlives its goroutine, so that one which is needed only now and then allocates nothing.
type worker struct {
	wake  chan struct{}
	timer *time.Timer
	run   func()
}

func (w *workers) newWorker() *worker {
	k := w.retired.Get()
	if k.run == nil {
		k.wake, k.timer, k.run = make(chan struct{}, 1), time.NewTimer(workerIdle), func() { w.run(k) }
	}
	return k
}

func (w *workers) run(k *worker) {
	e := w.e
	defer w.ended.Done()
	e.lock()
	defer e.unlock()
	for woken := true; woken && !e.stopped; woken = w.sleep(k.wake, k.timer) {
		w.starting = false
		w.work()
	}
	k.timer.Stop()
	w.count--
	w.retired.Put(k)
}

// work runs jobs, and polls for more, until there is none or a caller can take over.
func (w *workers) work() {
	e := w.e
	for e.loop.Jobs.Len() > 0 {
		start := e.loop.Now
		e.callerPolled = e.callerPolled || !e.streaming() // so that traffic wakes no third thread
		e.runJob(e.loop.Jobs.Pop())
		w.busyFor += e.loop.Now - start
		if !e.spinning && e.jobComesFirst() {
			continue
		}
		if e.waking > 0 && e.streaming() && e.loop.Jobs.Len() == 0 {
			return // the answers can share a system call with that caller's next post
		}
		e.flush()
		if e.spinning {
			return
		}
		e.pollUntilArmed()
	}
}

func (w *workers) sleep(wake chan struct{}, timer *time.Timer) (woken bool) {
	if w.e.stopped {
		return false
	}
	w.idle = append(w.idle, wake)
	w.e.unlock()
	timer.Reset(workerIdle)
	select {
	case <-wake:
	case <-timer.C:
	}
	w.e.lock()
	if i := slices.Index(w.idle, wake); i >= 0 {
		w.idle = slices.Delete(w.idle, i, i+1)
		return false
	}
	if len(wake) > 0 {
		<-wake
	}
	return true
}

// stop ends the idle workers of an endpoint that has stopped.
func (w *workers) stop() {
	for _, wake := range w.idle {
		wake <- struct{}{}
	}
	w.idle = nil
}

// runJob lets go of the lock for a job. The background goroutine looks in meanwhile, in
// case the job takes long.
func (e *Endpoint) runJob(j schedule.Job) {
	e.workers.dispatch()
	if !e.armed {
		e.lookInSoon()
	}
	yield := e.streaming()
	e.mu.Unlock()
	if yield {
		runtime.Gosched() // or jobs in a row keep the program's goroutines from a processor for 10 ms
	}
	j.Work.Run()
	e.lock()
	e.loop.ReadClock()
	if p := j.Task.Flusher.(*peerEvents); p.ring == nil {
		if incoming, outgoing := p.transfers.Len(); incoming+outgoing > 1 {
			e.workers.streamingUntil = e.loop.Now + checkEvery
		}
	}
	e.armed, e.unattended = false, true // since Done can leave work for a poll
	e.loop.Finish(j)
	e.host.CloseConns() // now, since one may hold the buffer of an operation that has just ended
}

// streaming reports whether transfers are following each other through the network. Its buffers
// then hide the time that a wake-up takes, so a spin would only take a core from the copying.
func (e *Endpoint) streaming() bool { return e.loop.Now < e.workers.streamingUntil }

// jobComesFirst reports whether another job is ready, and the next poll can wait for it. Short
// chunks then share that, and the system call for their acknowledgements.
func (e *Endpoint) jobComesFirst() bool {
	if !e.streaming() || e.loop.Now >= e.loop.NextThorough+pollDelay {
		return false
	}
	if e.loop.Jobs.Len() == 0 && e.waking == 0 {
		e.flush()
	}
	return e.loop.Jobs.Len() > 0
}

// help runs the next job if it is for the peer with which the op has a transfer, and reports
// whether it did. Any other could keep its caller waiting for a stranger's memory.
func (e *Endpoint) help(o *op) bool {
	p := o.peer
	if f, fetching := o.owner.(*fetch); fetching {
		p = f.peer
	}
	if j := e.loop.Jobs.At(0); o.owner == nil || o.kind == discardOp || j.Waits || j.Task != &p.task {
		e.workers.dispatch()
		return false
	}
	e.callerPolled = true
	e.runJob(e.loop.Jobs.Pop())
	e.sparse.wokeAt = e.loop.Now
	// With more to come, the answers can share a system call with the caller's next post.
	if !e.streaming() || e.spinning {
		e.flush()
	}
	return true
}
