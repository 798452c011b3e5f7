// Package engine is Weft's protocol, written once above every provider. It owns
// the lock, the clock and the polling; the packages that it calls decide things
// and do nothing.
//
// One mutex guards an endpoint and all that hangs from it. Exported methods take
// it, and everything else assumes it unless it says otherwise.
//
// A small message goes one way:
//
//	Peer.send, sendEager   send.go     spends credit, and numbers the frame
//	path.send              path.go     hands it to the provider
//	Endpoint.progress      progress.go polls the provider on the other side
//	path.onFrame           sink.go     takes the acknowledgement that rides on it
//	Peer.onSequenced       stream.go   puts it in order, and drops a repeat
//	Peer.onMessage         recv.go     gives it to a receive, or keeps it for one
//
// quick.go and bundle.go are short cuts through those steps, for the usual case.
//
// A large message sends only an announcement that way (outbound.go). The receive that
// matches it (fetch.go, inbound.go) then reads the bytes (pull.go) or asks for them (push.go).
package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/bufpool"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/lock"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/internal/sock"
)

// An Endpoint is the state behind a fabric.Endpoint.
type Endpoint struct {
	mu lock.Mutex

	scheduler
	timekeeper

	config Config
	log    *slog.Logger

	card       address.Card
	generation uint64 // of card.Rails
	ports      []*port
	self       *selfPort
	polled     []poller
	connected  []poller // those that have had a connection, and so are worth a quick poll

	peers     map[provider.ID]*Peer // the live ones
	peerList  []*Peer               // the same, oldest first
	departed  map[provider.ID]*Peer // ended ones whose messages are not all received
	sessions  uint64
	strangers []*path // connections that belong to no peer yet, oldest first
	arrivals  arrivals
	watchers  []*watcher

	receives match.Receives[*op]
	messages match.Messages[*message]
	probes   match.Receives[*probe]
	spaces   openSpaces
	order    uint64 // of the latest receive or message
	budget   *credit.Pool
	regions  slots.Table[*Region]
	tally    tally

	// Work that Sinks leave for the end of the pass.
	dirty      []*Peer
	batch      uint64 // counts the times that they have been flushed
	doomed     []provider.Conn
	railsMoved bool

	reads          int     // direct reads whose buffers a provider still holds
	queueWaits     opQueue // these two end with the endpoint, at the latest
	lookups        opQueue
	closingRegions opQueue // only for Pending to list

	closing bool
	drained opQueue
	losses  losses
	closed  chan struct{}

	freeOps      *op
	freeMessages []*message
	buffers      bufpool.Pool
	head         provider.Head // scratch, since what is passed to a provider escapes
	bundle       bundle
	body         [provider.MinBody]byte
	review       review
}

// Open starts an endpoint on every candidate that works.
func Open(config Config) (*Endpoint, error) {
	waiter, err := sock.NewWaiter()
	if err != nil {
		return nil, &OpError{Op: "open", Err: err}
	}
	var id provider.ID
	rand.Read(id[:])
	start := time.Now()
	e, err := open(config, id, waiter, func() time.Duration { return time.Since(start) })
	if err != nil {
		waiter.Close()
		return nil, &OpError{Op: "open", Err: err}
	}
	go e.keep()
	return e, nil
}

// open leaves it to the caller to make progress, so that a simulation can.
func open(config Config, id provider.ID, waiter *sock.Waiter, clock func() time.Duration) (*Endpoint, error) {
	e := &Endpoint{
		scheduler:  newScheduler(waiter),
		timekeeper: timekeeper{clock: clock},
		config:     config,
		card:       address.Card{ID: id, Node: config.Node},
		peers:      make(map[provider.ID]*Peer),
		departed:   make(map[provider.ID]*Peer),
		budget:     credit.NewPool(config.UnmatchedBudget),
		closed:     make(chan struct{}),
		batch:      1,
	}
	e.mu.Init()
	rand.Read(e.card.Secret[:])
	e.log = config.Log.With("endpoint", e.card.String())
	if err := e.openPorts(); err != nil {
		return nil, errors.Join(err, e.closePorts())
	}
	e.readRails()
	e.log.Info("endpoint open", "node", config.Node, "rails", describeRails(e.card.Rails))
	return e, nil
}

func (e *Endpoint) openPorts() error {
	var reasons []error
	for _, candidate := range e.config.Providers {
		err := e.openPort(candidate)
		if err == nil {
			continue
		}
		err = fmt.Errorf("%s: %w", candidate.Provider.Name(), err)
		if candidate.Required {
			return fmt.Errorf("%w: %w", ErrNoProvider, err)
		}
		level := slog.LevelInfo
		if candidate.Named {
			level = slog.LevelWarn
		}
		candidate.Log.Log(context.Background(), level, "provider unavailable", "reason", err)
		reasons = append(reasons, err)
	}
	if len(e.ports) == 0 {
		return fmt.Errorf("%w: %w", ErrNoProvider, reasonList(reasons))
	}
	return nil
}

// Card returns the endpoint's address.
func (e *Endpoint) Card() address.Card {
	e.acquire()
	defer e.mu.Unlock()
	return e.card
}

// scratch is room in which to build the body of one frame.
func (e *Endpoint) scratch() []byte { return e.body[:0] }

// acquire takes the lock for a caller that only looks.
func (e *Endpoint) acquire() {
	e.mu.Lock()
	e.bundle.seal()
}

// lock takes the lock for a caller that may start something.
func (e *Endpoint) lock() {
	e.mu.Lock()
	e.catchUp()
}

func (e *Endpoint) catchUp() {
	if e.bundle.seal(); e.dozing {
		e.readClock() // it is recent, unless everyone was asleep
	}
}

// unlock undoes lock, and makes sure that someone will carry on the work.
func (e *Endpoint) unlock() {
	if e.unattended {
		e.handOver()
	}
	e.mu.Unlock()
}
