// Package shm is the provider for processes on one node.
//
// Two endpoints meet over a Unix socket, which passes them a sealed memfd with a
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
	"github.com/weft-fabric/weft/internal/sock"
)

// Provider opens shared-memory ports. The zero value serves one user's processes
// in one network namespace.
type Provider struct {
	// Dir is a directory in which to meet instead. Its permissions then decide who can.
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
	// that its writer rings the bell, so idle peers cost nothing.
	coolAfter = 8

	// Any peer can scribble on the bell, so every ring is looked at now and then.
	sweepEvery = 500 * time.Millisecond
)

type port struct {
	host     provider.Host
	log      *slog.Logger
	poller   *sock.Poller
	place    *place
	allowCMA bool
	warned   map[string]bool // by message

	bell   mapping[bell]
	bellFD int
	asleep bool
	sleeps uint64
	alarm  *time.Timer // for waits that no peer will end

	conns   []*conn // by their bit in the bell; nil where free
	hot     []*conn
	epoch   uint64 // counts thorough polls
	sweptAt time.Time

	putOff     []*conn // those with a step to try again
	retryDelay time.Duration
}

// Open implements [provider.Provider].
func (p Provider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	poller, err := sock.NewPoller(options.Log, host.Wake)
	if err != nil {
		return nil, err
	}
	pt := &port{host: host, log: options.Log, poller: poller, allowCMA: !p.DisableCMA, warned: map[string]bool{}, bellFD: -1}
	if pt.bell, pt.bellFD, err = create[bell]("weft-bell"); err == nil {
		pt.place, err = openPlace(p.Dir, options.Node, options.Endpoint)
	}
	if err == nil {
		err = pt.place.listen(poller, pt.accept)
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
	return []provider.Rail{{Device: "memory", Addr: pt.place.id, Scope: provider.Node}}
}

func (pt *port) Poll(thorough bool) (busy bool) {
	if pt.asleep {
		pt.asleep = false
		pt.bell.view.sleep.Store(0)
	}
	if thorough {
		busy = pt.poller.Poll()
		pt.cool()
	}
	if pt.bell.view.summary.Load() != 0 {
		pt.answerBell()
	}
	// By index, as a Sink may make another connection hot.
	for i := 0; i < len(pt.hot); i++ {
		c := pt.hot[i]
		if thorough && c.drain() || c.receive() {
			c.heardIn, busy = pt.epoch, true
		}
		if c.hasChores() && c.doChores() {
			c.heardIn, busy = pt.epoch, true
		}
	}
	return busy
}

func (pt *port) answerBell() {
	b := pt.bell.view
	for words := b.summary.Swap(0); words != 0; words &= words - 1 {
		word := bits.TrailingZeros64(words)
		for rung := b.rung[word].Swap(0); rung != 0; rung &= rung - 1 {
			if i := word*64 + bits.TrailingZeros64(rung); i < len(pt.conns) && pt.conns[i] != nil {
				pt.heat(pt.conns[i])
			}
		}
	}
}

func (pt *port) heat(c *conn) {
	if !c.hot && c.linked {
		c.hot, c.heardIn = true, pt.epoch
		c.in.cold.Store(0)
		pt.hot = append(pt.hot, c)
	}
}

func (pt *port) cool() {
	pt.epoch++
	pt.hot = slices.DeleteFunc(pt.hot, func(c *conn) bool {
		if c.linked && (pt.epoch-c.heardIn <= coolAfter || c.pulling()) {
			return false
		}
		if c.linked {
			// Set the flag and then look, as the writer publishes and then looks.
			if c.in.cold.Store(1); c.hasWork() {
				c.in.cold.Store(0)
				return false
			}
		}
		c.hot = false
		return true
	})
	if now := time.Now(); now.Sub(pt.sweptAt) >= sweepEvery {
		pt.sweptAt = now
		for _, c := range pt.conns {
			if c != nil && c.hasWork() {
				pt.heat(c)
			}
		}
	}
}

func (pt *port) Arm() (fd int, idle bool) {
	if !pt.asleep {
		pt.asleep = true
		pt.sleeps++
		pt.bell.view.sleep.Store(pt.sleeps)
	}
	if pt.bell.view.summary.Load() != 0 || slices.ContainsFunc(pt.hot, (*conn).hasWork) {
		return pt.poller.FD(), false
	}
	if slices.ContainsFunc(pt.hot, (*conn).pulling) {
		if pt.alarm == nil {
			pt.alarm = time.AfterFunc(helperPatience, pt.host.Wake)
		}
		pt.alarm.Reset(helperPatience)
	}
	return pt.poller.FD(), true
}

// attend makes sure that Poll soon sees work which the engine itself has made.
func (pt *port) attend(c *conn) {
	if pt.heat(c); pt.asleep {
		pt.host.Wake()
	}
}

func (pt *port) Close() error {
	if pt.alarm != nil {
		pt.alarm.Stop()
	}
	for _, c := range pt.conns {
		if c != nil {
			c.free()
		}
	}
	pt.poller.Close()
	pt.bell.detach()
	if pt.bellFD >= 0 {
		sock.Close(pt.bellFD)
	}
	if pt.place == nil {
		return nil
	}
	return pt.place.close()
}

func (pt *port) warnOnce(message string, reason error) {
	if !pt.warned[message] {
		pt.warned[message] = true
		pt.log.Warn(message, "reason", reason)
	}
}
