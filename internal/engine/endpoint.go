package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/container/freelist"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/sys/lock"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

// An Endpoint is the state behind a fabric.Endpoint.
type Endpoint struct {
	mu lock.Mutex

	scheduler
	loop      schedule.Loop
	batch     uint64 // counts the times that held-back posts have been flushed
	freeOps   *op
	freeCount int
	matcher   matcher
	closing   bool

	config Config
	ports  ports
	budget *credit.Pool
	domain rma.Domain
	bulk   bulk.Shared

	peers       directory
	credentials credentials
	warnings    warningLimit
	unproven    unproven
	arrivals    arrivals
	drain       drain
	watchers    []*watcher
	totals      Totals // but for the counts of live peers, and accesses
	peersLost   uint64
	losses      losses

	announcements freelist.List[announcement]

	queueWaits, lookups opQueue // these end with the endpoint, at the latest
	closingRegions      opQueue // only for Pending to list
	drained             opQueue
	closed              chan struct{}

	workers workers
	bundle  bundle
	host    failover.Host
}

// Open starts an endpoint on every candidate that works.
func Open(config Config) (*Endpoint, error) {
	waiter, err := sock.NewWaiter()
	if err != nil {
		return nil, &OpError{Op: "open", Err: err}
	}
	callersWaiter, err := sock.NewWaiter()
	if err != nil {
		waiter.Close()
		return nil, &OpError{Op: "open", Err: err}
	}
	var secret address.Secret
	rand.Read(secret[:])
	start := time.Now()
	e, err := open(config, secret, waiter, func() time.Duration { return time.Since(start) })
	if err != nil {
		waiter.Close()
		callersWaiter.Close()
		return nil, &OpError{Op: "open", Err: err}
	}
	e.sparse.waiter = callersWaiter
	go e.runBackground()
	return e, nil
}

// open leaves it to the caller to make progress, so that a simulation can.
func open(config Config, secret address.Secret, waiter *sock.Waiter, clock func() time.Duration) (*Endpoint, error) {
	e := &Endpoint{
		scheduler:   scheduler{waiter: waiter, spin: newSpinBudget(), backgroundDone: make(chan struct{})},
		loop:        schedule.Loop{Clock: clock},
		batch:       1,
		config:      config,
		credentials: credentials{key: config.Key, oldKey: config.OldKey, oldUntil: schedule.Never},
		budget:      credit.NewPool(config.UnmatchedBudget),
		peers:       directory{live: make(map[provider.ID]*Peer), ended: make(map[provider.ID]*Peer)},
		closed:      make(chan struct{}),
	}
	e.mu.Init()
	e.matcher.e, e.unproven.e, e.workers.e = e, e, e
	host := &e.host
	host.Addr = address.Address{ID: secret.ID(), Node: config.Node, Secret: secret}
	host.PeerTimeout, host.MaxRails, host.MaxFlows = config.PeerTimeout, config.MaxRails, maxFlows()
	host.Advertise = config.Advertise
	host.Log = config.Log.With("endpoint", host.Addr.String())
	if err := e.openPorts(); err != nil {
		return nil, errors.Join(err, e.closePorts())
	}
	host.ReadRails()
	host.Log.Info("endpoint open", "node", config.Node, "rails", address.Describe(host.Addr.Rails))
	return e, nil
}

// Addr returns the endpoint's address.
func (e *Endpoint) Addr() address.Address {
	e.lock()
	defer e.unlock()
	return e.host.Addr
}

// lock is the way in for all but the short cuts, which check that it would have nothing
// more to do than take the mutex.
func (e *Endpoint) lock() {
	e.mu.Lock()
	e.bundle.seal()
	if e.backgroundAsleep {
		e.loop.ReadClock() // otherwise the last reading is recent
	}
}

// unlock undoes lock, and makes sure that someone will carry on the work.
func (e *Endpoint) unlock() {
	if e.unattended {
		e.handOver()
	}
	e.mu.Unlock()
}

// Close closes every peer and frees the endpoint. Only the first call does so.
func (e *Endpoint) Close() (first bool, err error) {
	e.lock()
	if e.closing {
		e.unlock()
		<-e.closed
		return false, nil
	}
	_, _ = e.run(context.Background(), e.startClose()) // it cannot fail
	err = e.finishClose()
	e.unlock()

	e.waiter.Wake()
	<-e.backgroundDone
	e.workers.ended.Wait()
	e.waiter.Close()
	e.sparse.close()
	close(e.closed)
	return true, err
}

func (e *Endpoint) startClose() *op {
	e.closing = true
	e.matcher.failAll(errs.ErrClosed)
	e.drain.waiters.finishAll(errs.ErrClosed)
	e.arrivals.acceptors.finishAll(errs.ErrClosed)
	for _, p := range slices.Backward(e.peers.list) { // since one may end and leave the list
		p.closer.begin()
	}
	e.matcher.dropAll()
	o := e.newOp(closeOp, nil, nil)
	e.drained.push(o)
	return o
}

func (e *Endpoint) finishClose() error {
	failures := e.losses.takeReports()
	e.unproven.closeAll()
	e.flush()
	e.queueWaits.finishAll(errs.ErrClosed)
	e.lookups.finishAll(errs.ErrClosed)
	for _, w := range e.watchers {
		close(w.events)
	}
	if err := e.closePorts(); err != nil {
		failures = append(failures, opError("close", nil, err))
	}
	e.stopped, e.backgroundAsleep = true, false
	e.workers.stop()
	e.watchers, e.arrivals.peers, e.matcher.freeMessages = nil, nil, freelist.List[message]{}
	e.dropFreeLists()
	e.host.Log.Info("endpoint closed")
	return errors.Join(failures...)
}
