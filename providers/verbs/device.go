package verbs

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/internal/sock"
)

// These buffers come to 3 MiB, so that two devices fit the usual memlock limit of
// 8 MiB with room for their queues.
const (
	maxBody        = 16 << 10
	bufferSize     = maxBody + 64 // room for a frame's header, in whole cache lines
	receiveBuffers = 112
	sendBuffers    = 80

	// maxWork bounds the sends and reads of all connections together, so that the
	// completion queue cannot overrun however many there are.
	maxWork     = 1920
	completions = maxWork + receiveBuffers

	pollBatch = 32
)

// A user is the part of a session that lives in Poll: a conn or a reader.
type user interface {
	// ready says that the queue pair is connected.
	ready()

	// completed ends the oldest work that it has posted.
	completed(err error)

	// resume follows [device.await], when there may be room again.
	resume()

	// failed says that the session has ended.
	failed(err error)

	// released comes last, when the device can no longer touch its memory.
	released()
}

// A device is one adapter: its buffers, and the queue where all their work completes.
type device struct {
	port      *port
	name      string
	hw        rdma.Device
	queue     rdma.Queue
	pool      *pool
	exchanges []*exchange
	owned     belongings

	ctx     context.Context // ends when the device is lost or closed
	cancel  context.CancelCauseFunc
	drained sync.Map // from the number of a queue pair to its session's channel

	// The rest belongs to Poll.
	lost     bool
	users    slots.Table[user] // by the id of their work
	conns    map[uint32]*conn  // by queue pair number
	free     []buffer
	inFlight int
	waiting  []user
	spare    []user // the other half of waiting
	draining []drain

	reposts []rdma.Work
	batch   []rdma.Work // scratch for posting
	polled  []rdma.Completion
	pending int // how many of polled have yet to be served
}

// A drain is a call that awaits every completion that was queued before it.
type drain struct {
	ahead int // at most
	then  func()
}

// addDevice takes over an adapter.
func (p *port) addDevice(a *adapter, ports []selection) error {
	d := &device{
		port: p, name: a.name, hw: a.hw, owned: belongings{a.hw},
		conns: map[uint32]*conn{}, polled: make([]rdma.Completion, pollBatch),
	}
	a.hw = nil
	d.ctx, d.cancel = context.WithCancelCause(p.ctx)
	if err := d.open(ports); err != nil {
		return errors.Join(err, d.close())
	}
	p.devices = append(p.devices, d)
	p.listRails()
	return nil
}

func (d *device) open(ports []selection) (err error) {
	if d.pool, err = newPool(d.hw, receiveBuffers+sendBuffers, bufferSize); err != nil {
		return err
	}
	d.owned = append(d.owned, d.pool)
	if d.queue, err = d.hw.NewQueue(completions, receiveBuffers); err != nil {
		return explainLocking(err, completions*64)
	}
	d.owned = append(d.owned, d.queue)
	for b := range buffer(receiveBuffers) {
		d.repost(b)
	}
	for b := range buffer(sendBuffers) {
		d.free = append(d.free, receiveBuffers+b)
	}
	for _, selected := range ports {
		x, err := newExchange(d, selected)
		if err != nil {
			return err
		}
		d.exchanges, d.owned = append(d.exchanges, x), append(d.owned, x)
	}
	events, err := watch(d.hw.EventFD(), d.serveEvents)
	if err != nil {
		return err
	}
	d.owned = append(d.owned, events)
	if err := unix.EpollCtl(d.port.epoll, unix.EPOLL_CTL_ADD, d.queue.FD(), &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
		return sock.Explain("epoll_ctl", err)
	}
	return nil
}

// close needs every session to have ended.
func (d *device) close() error {
	d.cancel(errClosed)
	for u := range d.users.All() {
		if r, ok := u.(*reader); ok {
			r.deregister()
		}
	}
	if err := d.owned.Close(); !d.lost {
		return err
	}
	return nil // a device that has been removed refuses everything
}

// A receive's id is its buffer. The ids of users are all higher.
func (d *device) repost(b buffer) {
	d.reposts = append(d.reposts, d.pool.work(uint64(b), b, bufferSize))
}

// fetch refills polled, unless that has yet to be served.
func (d *device) fetch() {
	if d.pending > 0 || d.lost {
		return
	}
	var err error
	if d.pending, err = d.queue.Poll(d.reposts, d.polled); err != nil {
		d.lose(err)
	}
	d.reposts = d.reposts[:0]
}

// poll serves one batch. Stirred says that buffers may have been freed already.
func (d *device) poll(stirred bool) (busy bool) {
	// A batch that Arm fetched says nothing of what has come since.
	fresh, drains := d.pending == 0, len(d.draining)
	d.fetch()
	n := d.pending
	for i := range n {
		d.serve(&d.polled[i])
	}
	d.pending = 0
	if drains > 0 && fresh {
		d.advanceDrains(drains, n)
	}
	if n > 0 || drains > 0 || stirred {
		d.resumeWaiting()
	}
	return n > 0 || drains > 0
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
		// A session posts its news before it lets the peer send.
		d.port.mail.deliver()
		c = d.conns[done.QP]
	}
	b := buffer(done.ID)
	switch {
	case c == nil:
	case done.Status != 0:
		c.failed(done.Err())
	default:
		c.receive(d.pool.bytes(b)[:done.Len])
	}
	d.repost(b)
}

// afterDrain calls then once all that has completed by now has been served.
func (d *device) afterDrain(then func()) { d.draining = append(d.draining, drain{completions, then}) }

// advanceDrains credits the first few drains with a batch of n completions.
func (d *device) advanceDrains(few, n int) {
	finished := 0
	for i := range d.draining[:few] {
		if d.draining[i].ahead -= n; n < pollBatch || d.draining[i].ahead <= 0 {
			d.draining[i].then()
			finished++
		}
	}
	clear(d.draining[:finished])
	d.draining = d.draining[finished:]
}

func (d *device) arm() (idle bool) {
	if d.pending == 0 && !d.lost {
		if err := d.queue.Arm(); err != nil {
			d.lose(err)
		}
		d.fetch()
	}
	return d.pending == 0 && len(d.draining) == 0
}

// hasBuffer reports whether a user that holds so many may take another. Its share
// shrinks as the pool empties, so that stopped peers leave some for the rest.
func (d *device) hasBuffer(held int) bool { return 4*held < len(d.free) }

func (d *device) take() buffer {
	last := len(d.free) - 1
	b := d.free[last]
	d.free = d.free[:last]
	return b
}

func (d *device) give(b buffer) { d.free = append(d.free, b) }

// await has u resumed after the next completion.
func (d *device) await(u user) { d.waiting = append(d.waiting, u) }

func (d *device) resumeWaiting() {
	if len(d.waiting) == 0 {
		return
	}
	turn := d.waiting
	d.waiting = d.spare[:0]
	// The first goes last, so that no user always has the first pick.
	for _, u := range turn[1:] {
		u.resume()
	}
	turn[0].resume()
	clear(turn)
	d.spare = turn
}
