package verbs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

// These buffers come to 3 MiB, so that two devices fit the usual memlock limit of
// 8 MiB with room for their queues.
const (
	maxBody     = 16 << 10
	bufferSize  = maxBody + 64 // room for a frame's header, in whole cache lines
	sendBuffers = 64

	// The completion queue starts at this size, and doubles before it could overrun.
	completions = 2032

	// A device is left out of most quick polls after this many have found nothing.
	idlePolls = 1024

	// reviewEvery spaces the probes of peers that grant no credit, and the audits of receives.
	reviewEvery = 250 * time.Millisecond
)

// A user is the part of a session that lives in Poll: a conn or a reader.
type user interface {
	// ready says that the queue pair is connected.
	ready()

	// completed ends the oldest work that it has posted.
	completed(err error)

	// failed says that the session has ended.
	failed(err error)

	// released comes last, when the device can no longer touch its memory.
	released()
}

// A device is one adapter: its buffers, and the queue where all their work completes.
type device struct {
	port     *port
	name     string
	hw       rdma.Device
	queue    rdma.Queue
	pool     *common.Pool
	managers []*manager
	gates    *gates
	owned    common.Closers

	ctx     context.Context // ends when the device is lost or closed
	cancel  context.CancelCauseFunc
	drained sync.Map // from the number of a queue pair to its session's channel

	// The rest belongs to Poll.
	lost              bool
	poller            common.Poller
	registrar         common.Registrar
	users             slots.Table[user] // by the id of their work
	conns             map[uint32]*conn  // by queue pair number
	inFlight, maxWork int               // the sends and reads of all connections
	cannotGrow        bool
	activePolls       int
	waiters           common.WaitQueue // resumed at the end of each busy poll
	batch             []rdma.Work      // scratch for posting

	receives  receives
	audit     common.Alarm
	borrowers []*conn
	granting  bool // a waiter owes credit, so the receives must be posted first
	starved   []*conn
	probe     common.Alarm
	spare     bufpool.Pool // for frames that wait for credit
}

// addDevice takes over an adapter.
func (p *port) addDevice(a *adapter, ports []selection) error {
	d := &device{
		port: p, name: a.name, hw: a.hw, owned: common.Closers{a.hw},
		conns: map[uint32]*conn{}, gates: gatesFor(a.name), maxWork: completions - receiveBuffers,
		registrar: common.Registrar{Device: a.hw, Log: p.log, Kept: &p.kept, Lasting: rdma.RelaxedOrdering, Brief: briefOrdering()},
	}
	reclaim := d.reclaimReceives // bound once, since that allocates
	d.audit = common.NewAlarm(&p.calls, reviewEvery, func() { d.poller.AfterDrain(reclaim) })
	d.probe = common.NewAlarm(&p.calls, reviewEvery, d.probeStarved)
	a.hw = nil
	d.ctx, d.cancel = context.WithCancelCause(p.ctx)
	if err := d.open(ports); err != nil {
		return errors.Join(err, d.close())
	}
	p.devices = append(p.devices, d)
	p.managers.Store(new(slices.Concat(*p.managers.Load(), d.managers)))
	p.listRails()
	return nil
}

func (d *device) open(ports []selection) (err error) {
	d.pool, err = common.NewPool(&d.registrar, &d.port.calls, receiveBuffers, sendBuffers, bufferSize)
	if err != nil {
		return err
	}
	d.owned = append(d.owned, d.pool)
	d.queue, err = d.hw.NewQueue(completions, receiveBuffers)
	if errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("it or its driver has no shared receive queues, which verbs needs (%w): use tcp", err)
	} else if err != nil {
		return common.ExplainLocking(err, completions*64)
	}
	d.owned = append(d.owned, d.queue)
	d.poller = common.NewPoller(d.queue, completions, d.serve, d.lose)
	for b := range common.Buffer(receiveBuffers) {
		d.repost(b)
	}
	for _, selected := range ports {
		x, err := newManager(d, selected)
		if err != nil {
			return err
		}
		d.managers, d.owned = append(d.managers, x), append(d.owned, x)
	}
	events, err := common.WatchEvents(d.hw, d.serveEvent, func(err error) { d.port.calls.Post(func() { d.lose(err) }) })
	if err != nil {
		return err
	}
	d.owned = append(d.owned, events)
	return d.port.epoll.Add(d.queue.FD(), unix.EPOLLIN)
}

// close needs every session to have ended.
func (d *device) close() error {
	d.cancel(errClosed)
	d.audit.Stop()
	d.probe.Stop()
	for u := range d.users.All() {
		if r, ok := u.(*reader); ok {
			r.drop()
		}
	}
	if err := d.owned.Close(); !d.lost {
		return err
	}
	return nil // a device that has been removed refuses everything
}

// hasRoomForWork grows the completion queue if need be, since stalled peers keep their entries.
func (d *device) hasRoomForWork() bool {
	if d.inFlight >= d.maxWork && !d.cannotGrow {
		d.cannotGrow = d.poller.Resize(2*d.maxWork+receiveBuffers) != nil
		if !d.cannotGrow {
			d.maxWork *= 2
		}
	}
	return d.inFlight < d.maxWork
}

// post starts the batch.
func (d *device) post(s *session) {
	if len(d.batch) == 0 {
		return
	}
	d.activePolls = idlePolls
	if err := s.qp.Post(d.batch); err != nil {
		s.end(err) // its user fails from Poll
	}
}

// poll serves one batch. Freed says that buffers may have been freed already.
func (d *device) poll(freed bool) (busy bool) {
	busy = d.poller.Poll()
	d.activePolls = max(0, d.activePolls-1)
	if busy {
		d.activePolls = idlePolls
	}
	if d.granting {
		d.granting = false
		d.poller.PostReceives()
	}
	if busy || freed {
		d.waiters.Resume()
	}
	return busy
}

func (d *device) serve(done *rdma.Completion) {
	if done.ID >= receiveBuffers {
		if u, ok := d.users.Get(done.ID); ok {
			u.completed(done.Err())
		}
		return
	}
	c := d.conns[done.QP]
	if c == nil {
		// A session posts user.ready before it lets the peer send.
		ran := d.port.calls.Run()
		d.port.ranLateCalls = d.port.ranLateCalls || ran
		c = d.conns[done.QP]
	}
	b := common.Buffer(done.ID)
	d.receives.completed(b)
	switch {
	case c == nil:
	case done.Status != 0:
		c.failed(done.Err())
	default:
		c.receive(d.pool.Bytes(b)[:done.Len], notice(done.Immediate))
	}
	d.repost(b)
}
