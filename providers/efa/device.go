package efa

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
	"github.com/weft-fabric/weft/internal/sys/topology"
)

// These buffers come to 3 MiB, however many peers there are, unless some stall.
const (
	maxBody        = 8 << 10
	bufferSize     = maxBody + 128 // room for both headers, in whole cache lines
	receiveBuffers = 256
	sendBuffers    = 120

	// maxOps bounds the sends and reads of all connections together.
	maxOps = 4096
)

// A device is one adapter in use: its queue pair, buffers and connections.
type device struct {
	adapter
	port    *port
	rail    provider.Rail
	address address
	pool    *common.Pool
	queue   rdma.Queue
	srd     rdma.SRD // nil once it is closed
	owned   common.Closers

	poller      common.Poller
	registrar   common.Registrar
	activePolls int  // how many more quick polls look here
	failed      bool // nothing more is posted or polled
	warned      [highestFault + 1]bool

	conns        map[sessionID]*conn
	handles      map[gid]*handle
	closingConns int // how many conns are closed and not yet released

	ops     slots.Table[operation] // by the id of their work
	maxOps  int
	waiters common.WaitQueue // resumed at the end of each busy poll
	batch   []rdma.Work      // scratch for posting

	unreported []common.Piece // those that completed during Close

	backingOff []*conn
	nextRetry  time.Time    // the earliest of theirs
	spilled    bufpool.Pool // for their packets
}

// An operation is a send, or a piece of a transfer, that has been posted.
type operation struct {
	id           uint64
	conn         *conn
	kind         kind // nothing for a piece
	packetBuffer packetBuffer
	piece        common.Piece
}

func (p *port) addDevice(name string) error {
	a, err := openAdapter(name)
	if err != nil {
		return err
	}
	d := &device{
		adapter: a, port: p, owned: common.Closers{a.hw}, registrar: common.Registrar{Device: a.hw, Log: p.log, Kept: &p.kept},
		conns: map[sessionID]*conn{}, handles: map[gid]*handle{}, maxOps: min(maxOps, int(a.Sends)),
	}
	if err := d.open(); err != nil {
		return errors.Join(err, d.close())
	}
	d.address = address{Nonce: p.nonce, GID: a.gid, QP: d.srd.Number()}
	d.rail = provider.Rail{Device: name, Addr: string(common.Encode(version, d.address)), Far: topology.FarRDMADevice(name)}
	p.devices, p.rails, p.maxBody = append(p.devices, d), append(p.rails, d.rail), min(p.maxBody, a.maxBody())
	return nil
}

func (d *device) open() (err error) {
	receives := min(receiveBuffers, int(d.Receives))
	d.pool, err = common.NewPool(&d.registrar, &d.port.calls, receives, sendBuffers, bufferSize)
	if err != nil {
		return err
	}
	d.owned = append(d.owned, d.pool)
	completions := d.maxOps + receives
	d.queue, err = d.hw.NewQueue(completions, 0)
	if err != nil {
		return err
	}
	d.owned = append(d.owned, d.queue)
	shape := rdma.SRDShape{Sends: uint32(d.maxOps), Receives: uint32(receives), QKey: qkey}
	shape.Reads = d.direct() != 0
	if d.Has(rdma.CanLimitRetries) {
		shape.NotReadyRetries = deviceRetries
	}
	d.srd, err = d.queue.NewSRD(shape)
	if err != nil {
		return err
	}
	events, err := common.WatchEvents(d.hw, func(rdma.Event) {}, func(err error) { d.port.calls.Post(func() { d.lose(err) }) })
	if err != nil {
		return err
	}
	d.owned = append(d.owned, events)
	d.poller = common.NewPoller(d.queue, completions, d.serve, d.fail)
	for b := range common.Buffer(receives) {
		d.repost(b)
	}
	d.poller.Fetch() // a peer may dial before the first Poll
	if d.queue.FD() < 0 {
		return nil
	}
	return d.port.epoll.Add(d.queue.FD(), unix.EPOLLIN)
}

func (d *device) close() error {
	var errs []error
	if d.srd != nil {
		errs = append(errs, d.srd.Close())
	}
	for o := range d.ops.All() {
		if o.kind == nothing {
			o.piece.Drop()
		}
	}
	for _, piece := range d.unreported {
		piece.Drop()
	}
	for _, h := range d.handles {
		errs = append(errs, h.Close())
	}
	errs = append(errs, d.owned.Close())
	if d.failed {
		return nil // a device that has been removed refuses everything
	}
	return errors.Join(errs...)
}

// A receive's id is its buffer. The ids of operations are all higher.
func (d *device) repost(b common.Buffer) { d.poller.Repost(d.pool.Work(uint64(b), b, bufferSize)) }

// poll serves one batch. Freed says that buffers may have been freed already.
func (d *device) poll(thorough, freed bool) (busy bool) {
	busy = d.poller.Poll()
	if thorough && len(d.backingOff) > 0 {
		busy = d.endBackoffs(time.Now()) || busy
	}
	if busy || freed {
		d.waiters.Resume()
	}
	return busy
}

// serve goes by the id alone, since the device reports a read as if it were a send.
func (d *device) serve(done *rdma.Completion) {
	f := faultOf(done)
	if f.fatal() {
		d.fail(f)
	}
	if done.ID >= receiveBuffers {
		d.finish(done.ID, f)
		return
	}
	b := common.Buffer(done.ID)
	if f == noFault && !d.port.closing {
		d.receive(d.pool.Bytes(b)[:done.Len])
	}
	d.repost(b)
}

func (d *device) finish(id uint64, f fault) {
	if o, ok := d.ops.Get(id); ok {
		d.ops.Remove(id)
		o.conn.completed(&o, f)
	}
}

// fail is lose for callers outside Poll, or in the middle of a batch.
func (d *device) fail(cause error) {
	if !d.failed {
		d.failed = true
		d.poller.Stop()
		d.port.calls.Post(func() { d.lose(cause) })
	}
}

// lose gives up on the device for good.
func (d *device) lose(cause error) {
	if d.srd == nil {
		return
	}
	d.port.log.Warn("an EFA device has failed or been removed", "device", d.name, "reason", cause)
	d.failed = true
	d.poller.Stop()
	d.port.epoll.Remove(d.queue.FD()) // its channel stays readable, and would keep the engine awake
	// This is what makes the buffers of transfers safe. It fails only if the device is gone.
	_ = d.srd.Close()
	d.srd = nil
	err := fmt.Errorf("%s has failed or been removed: %w", d.name, cause)
	for _, c := range d.conns {
		c.fail(err)
	}
	for o := range d.ops.All() {
		d.finish(o.id, flushed)
	}
	d.port.dropRail(d.rail)
}
