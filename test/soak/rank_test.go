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
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// self is a rank or a client as its own process sees it. It does without lab's
// endpoint, which remembers every peer and path event, and so would grow.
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

type peerAddress struct {
	ID     int
	Token  string
	Remote bool // it is on another host
}

type report struct {
	Counts    [counters]uint64
	CPU       time.Duration
	Resources resources
	Failures  []string
}

var open = lab.NewRole("soak: open", func(ctx context.Context, _ *lab.Rank, id identity) (_ string, err error) {
	self.identity, self.conversations, self.lastDown = id, map[int]*conversation{}, map[string]time.Time{}
	self.endpoint, err = fabric.Open(fabric.Config{})
	if err != nil {
		return "", err
	}
	self.pacer.start(id.Cores)
	go func() { // or the endpoint would keep every client for Accept
		for err := error(nil); err == nil; {
			_, err = self.endpoint.Accept(ctx)
		}
	}()
	events := self.endpoint.WatchPaths(ctx)
	go func() {
		for event := range events {
			if event.Path.State == fabric.PathDown && !ended(event.Peer) {
				self.mu.Lock()
				self.lastDown[event.Path.Device] = time.Now()
				self.mu.Unlock()
			}
		}
	}()
	return self.endpoint.Addr().Token(), nil
})

// ended does not call Err, which would count as telling the program of a loss.
func ended(peer *fabric.Peer) bool {
	select {
	case <-peer.Done():
		return true
	default:
		return false
	}
}

var lastDown = lab.NewRole("soak: last down", func(_ context.Context, _ *lab.Rank, device string) (time.Time, error) {
	self.mu.Lock()
	defer self.mu.Unlock()
	return self.lastDown[device], nil
})

func peerAt(token string) (*fabric.Peer, error) {
	addr, err := fabric.ParseAddr(token)
	if err != nil {
		return nil, err
	}
	return self.endpoint.Peer(addr)
}

// addPeer begins a conversation, and does not wait for the peer.
var addPeer = lab.NewTask("soak: add peer", func(_ context.Context, _ *lab.Rank, other peerAddress) error {
	peer, err := peerAt(other.Token)
	if err != nil {
		return err
	}
	self.mu.Lock()
	defer self.mu.Unlock()
	self.conversations[other.ID] = converse(other.ID, peer, other.Remote)
	return nil
})

// removePeer forgets the conversation with a rank that was killed, and says how it ended.
var removePeer = lab.NewTask("soak: remove peer", func(_ context.Context, _ *lab.Rank, id int) error {
	self.mu.Lock()
	c := self.conversations[id]
	delete(self.conversations, id)
	self.mu.Unlock()
	if err := c.await(time.Now().Add(hangAfter)); err != nil {
		return err
	}
	_ = c.peer.Close() // only to drop its unreceived messages; the loss is in outcome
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
		if err := errors.Join(c.outcome(), c.stuck(), c.unsealed()); err != nil {
			r.Failures = append(r.Failures, fmt.Sprintf("with rank %d, %v: %v", c.id, c.peer, err))
		}
	}
	stats := self.endpoint.Stats()
	self.counts[resends].Store(stats.Resends)
	for _, peer := range stats.Peers {
		for _, path := range peer.Paths {
			self.counts[flowsSeen].Add(uint64(path.Flows))
			if path.Flows > 1 {
				self.counts[severalFlowsSeen].Add(1)
			}
		}
	}
	for c := range r.Counts {
		r.Counts[c] = self.counts[c].Load()
	}
	r.CPU = cpuTime()
	r.Resources, err = measureResources()
	return r, err
})

var dump = lab.NewRole("soak: dump", func(context.Context, *lab.Rank, lab.None) (string, error) {
	var text strings.Builder
	err := self.endpoint.Dump(&text)
	return text.String(), err
})

var endConversations = lab.NewTask("soak: end conversations", func(context.Context, *lab.Rank, lab.None) error {
	self.ending.Store(true)
	deadline := time.Now().Add(hangAfter)
	for _, c := range conversations() {
		if err := c.await(deadline); err != nil {
			return err
		}
	}
	return nil
})

var closeEndpoint = lab.NewTask("soak: close", func(context.Context, *lab.Rank, lab.None) error {
	if status, found := self.endpoint.Peek(fabric.Match{Ignore: fabric.AnyTag}); found {
		return fmt.Errorf("a message is left over: %+v", status)
	}
	return self.endpoint.Close()
})
