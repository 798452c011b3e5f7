// Package shm is the provider for processes on one node.
//
// Two endpoints connect over a Unix socket, which passes them a sealed memfd with a
// ring each way, and whose hang-up tells each of the other's end. The memory has
// no name, so it cannot be leaked, truncated or opened on the wrong host. Large
// messages are copied straight between the processes, by both at once, where the
// kernel allows that.
package shm

import (
	"errors"
	"log/slog"
	"math/bits"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

// Provider opens shared-memory ports. The zero value serves one user's processes
// in one network namespace.
type Provider struct {
	// Dir is a directory for the sockets instead. Its permissions then decide who can.
	Dir string

	// DisableCMA turns off direct copies, both from and to this process.
	DisableCMA bool
}

// Name returns "shm".
func (Provider) Name() string { return "shm" }

const (
	// Above this, it pays to announce a message, and then overlap its two copies or make only one.
	maxEager = 32 << 10

	// A ring is polled until this many thorough polls have found it idle. After
	// that its writer rings the doorbell, so idle peers cost nothing.
	idlePolls = 8

	// Any peer can scribble on the doorbell, so every ring is looked at now and then.
	sweepEvery = 500 * time.Millisecond
)

type port struct {
	host     provider.Host
	log      *slog.Logger
	poller   *sock.Poller
	names    *socketNames
	allowCMA bool
	warned   map[string]bool // by message

	doorbell   mapping[doorbell]
	doorbellFD int
	asleep     bool
	sleeps     uint64
	wakeTimer  *time.Timer // for waits that no peer will end

	conns   []*conn // by their bit in the doorbell; nil where free
	active  []*conn
	epoch   uint64 // counts thorough polls
	sweptAt time.Time
	grown   int // writers

	retries    []*conn // those with a step to try again
	retryDelay time.Duration
}

// Open implements [provider.Provider].
func (p Provider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	poller, err := sock.NewPoller(options.Log, host.Wake)
	if err != nil {
		return nil, err
	}
	pt := &port{host: host, log: options.Log, poller: poller, allowCMA: !p.DisableCMA, warned: map[string]bool{}, doorbellFD: -1}
	pt.doorbell, pt.doorbellFD, err = create[doorbell]("weft-bell")
	if err == nil {
		pt.names, err = openSocketNames(p.Dir, options.Node, options.Endpoint)
	}
	if err == nil {
		err = pt.names.listen(poller, pt.accept)
	}
	if err != nil {
		return nil, errors.Join(err, pt.Close())
	}
	return pt, nil
}

func (pt *port) Traits() provider.Traits {
	return provider.Traits{Class: provider.Memory, MaxBody: maxBody, MaxEager: maxEager, Lossless: true}
}

func (pt *port) Rails() []provider.Rail {
	return []provider.Rail{{Device: "memory", Addr: pt.names.id, Scope: provider.Node}}
}

func (pt *port) Poll(thorough bool) (busy bool) {
	if pt.asleep {
		pt.asleep = false
		pt.doorbell.view.sleep.Store(0)
	}
	if thorough {
		busy = pt.poller.Poll()
		pt.deactivateIdle()
	}
	if pt.doorbell.view.summary.Load() != 0 {
		pt.readDoorbell()
	}
	// By index, as a Sink may activate another connection.
	for i := 0; i < len(pt.active); i++ {
		c := pt.active[i]
		if received := thorough && c.drain() || c.receive(); received {
			c.lastBusy, busy = pt.epoch, true
		}
		if served := c.hasPending() && c.servePending(); served {
			c.lastBusy, busy = pt.epoch, true
		}
	}
	return busy
}

func (pt *port) readDoorbell() {
	b := pt.doorbell.view
	for words := b.summary.Swap(0); words != 0; words &= words - 1 {
		word := bits.TrailingZeros64(words)
		for rung := b.rung[word].Swap(0); rung != 0; rung &= rung - 1 {
			if i := word*64 + bits.TrailingZeros64(rung); i < len(pt.conns) && pt.conns[i] != nil {
				pt.activate(pt.conns[i])
			}
		}
	}
}

func (pt *port) activate(c *conn) {
	if !c.active && c.established {
		c.active, c.lastBusy = true, pt.epoch
		c.in.inactive.Store(0)
		pt.active = append(pt.active, c)
	}
}

func (pt *port) deactivateIdle() {
	pt.epoch++
	pt.active = slices.DeleteFunc(pt.active, func(c *conn) bool {
		if c.established && (pt.epoch-c.lastBusy <= idlePolls || c.pulling()) {
			return false
		}
		if c.established {
			// Set the flag and then check the ring: the writer publishes and then checks the flag.
			c.in.inactive.Store(1)
			if c.hasWork() {
				c.in.inactive.Store(0)
				return false
			}
		}
		c.active = false
		return true
	})
	if now := time.Now(); now.Sub(pt.sweptAt) >= sweepEvery {
		pt.sweptAt = now
		for _, c := range pt.conns {
			if c == nil || !c.established {
				continue
			}
			c.shrinkIfIdle(now)
			if c.hasWork() {
				pt.activate(c)
			}
		}
	}
}

func (pt *port) Arm() (fd int, idle bool) {
	if !pt.asleep {
		pt.asleep = true
		pt.sleeps++
		pt.doorbell.view.sleep.Store(pt.sleeps)
	}
	if pt.doorbell.view.summary.Load() != 0 || slices.ContainsFunc(pt.active, (*conn).hasWork) {
		return pt.poller.FD(), false
	}
	if slices.ContainsFunc(pt.active, (*conn).pulling) {
		if pt.wakeTimer == nil {
			pt.wakeTimer = time.AfterFunc(stopCheckInterval, pt.host.Wake)
		}
		pt.wakeTimer.Reset(stopCheckInterval)
	}
	return pt.poller.FD(), true
}

// schedule makes sure that Poll soon sees work which the engine itself has made.
func (pt *port) schedule(c *conn) {
	pt.activate(c)
	if pt.asleep {
		pt.host.Wake()
	}
}

func (pt *port) Close() error {
	if pt.wakeTimer != nil {
		pt.wakeTimer.Stop()
	}
	for _, c := range pt.conns {
		if c != nil {
			c.free()
		}
	}
	pt.poller.Close()
	pt.doorbell.detach()
	if pt.doorbellFD >= 0 {
		sock.Close(pt.doorbellFD)
	}
	if pt.names == nil {
		return nil
	}
	return pt.names.close()
}

func (pt *port) warnOnce(message string, reason error) {
	if !pt.warned[message] {
		pt.warned[message] = true
		pt.log.Warn(message, "reason", reason)
	}
}
