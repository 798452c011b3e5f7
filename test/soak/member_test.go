//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/lab"
)

// self is a rank as its own process sees it. It does without lab's endpoint,
// which remembers every peer and path event, and so would grow.
var self struct {
	identity
	endpoint *fabric.Endpoint
	pacer    pacer
	ending   atomic.Bool
	counts   [counters]atomic.Uint64

	mu            sync.Mutex            // guards the rest
	conversations map[int]*conversation // by the peer's id
	lastDown      map[string]time.Time  // by device
}

type identity struct {
	ID    int
	Seed  uint64
	Cores float64
}

type contact struct {
	ID    int
	Token string
}

type report struct {
	Counts   [counters]uint64
	CPU      time.Duration
	Holdings holdings
	Troubles []string
}

var open = lab.NewRole("soak: open", func(ctx context.Context, _ *lab.Rank, id identity) (_ string, err error) {
	self.identity, self.conversations, self.lastDown = id, map[int]*conversation{}, map[string]time.Time{}
	if self.endpoint, err = fabric.Open(fabric.Config{}); err != nil {
		return "", err
	}
	self.pacer.start(id.Cores)
	events := self.endpoint.WatchPaths(ctx)
	go func() {
		for event := range events {
			if event.Path.State == fabric.PathDown && event.Peer.Err() == nil {
				self.mu.Lock()
				self.lastDown[event.Path.Device] = time.Now()
				self.mu.Unlock()
			}
		}
	}()
	return self.endpoint.Addr().Token(), nil
})

var lastDown = lab.NewRole("soak: last down", func(_ context.Context, _ *lab.Rank, device string) (time.Time, error) {
	self.mu.Lock()
	defer self.mu.Unlock()
	return self.lastDown[device], nil
})

// meet begins a conversation, and does not wait for the peer.
var meet = lab.NewTask("soak: meet", func(_ context.Context, _ *lab.Rank, other contact) error {
	addr, err := fabric.ParseAddr(other.Token)
	if err != nil {
		return err
	}
	peer, err := self.endpoint.Peer(addr)
	if err != nil {
		return err
	}
	self.mu.Lock()
	defer self.mu.Unlock()
	self.conversations[other.ID] = converse(other.ID, peer)
	return nil
})

// part forgets the conversation with a rank that was killed, and says how it ended.
var part = lab.NewTask("soak: part", func(_ context.Context, _ *lab.Rank, id int) error {
	self.mu.Lock()
	c := self.conversations[id]
	delete(self.conversations, id)
	self.mu.Unlock()
	if err := c.await(time.Now().Add(hangAfter)); err != nil {
		return err
	}
	_ = c.peer.Close() // it drops what the dead left unreceived, and has nobody to deliver to
	return c.outcome()
})

func conversations() []*conversation {
	self.mu.Lock()
	defer self.mu.Unlock()
	return slices.Collect(maps.Values(self.conversations))
}

var inspect = lab.NewRole("soak: inspect", func(context.Context, *lab.Rank, lab.None) (r report, err error) {
	for _, c := range conversations() {
		c.countBytes()
		if err := errors.Join(c.outcome(), c.stuck()); err != nil {
			r.Troubles = append(r.Troubles, fmt.Sprintf("with rank %d, %v: %v", c.id, c.peer, err))
		}
	}
	self.counts[resends].Store(self.endpoint.Stats().Resends)
	for c := range r.Counts {
		r.Counts[c] = self.counts[c].Load()
	}
	r.CPU = cpuTime()
	r.Holdings, err = measureHoldings()
	return r, err
})

var dump = lab.NewRole("soak: dump", func(context.Context, *lab.Rank, lab.None) (string, error) {
	var text strings.Builder
	err := self.endpoint.Dump(&text)
	return text.String(), err
})

var windDown = lab.NewTask("soak: wind down", func(context.Context, *lab.Rank, lab.None) error {
	self.ending.Store(true)
	deadline := time.Now().Add(hangAfter)
	for _, c := range conversations() {
		if err := c.await(deadline); err != nil {
			return err
		}
	}
	return nil
})

var leave = lab.NewTask("soak: leave", func(context.Context, *lab.Rank, lab.None) error {
	if status, found := self.endpoint.Peek(fabric.Match{Ignore: fabric.AnyTag}); found {
		return fmt.Errorf("a message is left over: %+v", status)
	}
	return self.endpoint.Close()
})
