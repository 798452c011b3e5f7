//go:build plugins

package backend

import (
	"context"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// An object is anything that C has a handle to.
type object interface {
	home() *domain

	// leave prepares to close it, unless it is in use.
	leave() errno
}

// A domain's lock guards all of its members.
type domain struct {
	sync.Mutex
	members   int
	endpoints []*endpoint
	done      [64]fabric.Completion
}

func (d *domain) home() *domain { return d }

func (d *domain) leave() errno {
	if d.members > 0 {
		return eBusy
	}
	return 0
}

// progress passes on what has ended to the queues and counters.
func (d *domain) progress() {
	for _, e := range d.endpoints {
		e.untagged.match(e)
		e.complete(d.done[:e.queue.Poll(d.done[:])])
	}
}

// wait unlocks until an operation has ended, or for a millisecond.
func (d *domain) wait() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	if len(d.endpoints) == 0 {
		d.Unlock()
		defer d.Lock()
		<-ctx.Done()
		return
	}
	e, done := d.endpoints[0], make([]fabric.Completion, 1)
	d.Unlock()
	n, _ := e.queue.Wait(ctx, done) // the caller looks again, whatever ended it
	d.Lock()
	if !e.closed {
		e.complete(done[:n])
	}
}

// A member is an object within a domain.
type member struct {
	*domain
	bindings int // of endpoints to it
}

func (m *member) leave() errno {
	if m.bindings > 0 {
		return eBusy
	}
	m.members--
	return 0
}
