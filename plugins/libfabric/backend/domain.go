//go:build plugins

package backend

import (
	"context"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/sys/lock"
)

// An object is anything that C has a handle to.
type object interface {
	home() *domain

	// leave prepares to close it, unless it is in use.
	leave() errno
}

// A domain's lock guards all of its members.
type domain struct {
	lock.Mutex
	members   int
	closed    bool
	endpoints []*endpoint
	regions   map[uint64]*region // those that peers may use, by key
	posts     *posts
	pacer     pacer
	polls     uint
	done      [64]fabric.Completion
}

func newDomain(posts *posts) *domain {
	d := &domain{posts: posts, regions: map[uint64]*region{}}
	d.Init()
	return d
}

func (d *domain) home() *domain { return d }

func (d *domain) leave() errno {
	if d.members > 0 {
		return eBusy
	}
	d.closed = true
	return 0
}

// takeQueued starts what waits in C's rings.
func (d *domain) takeQueued() {
	if d.posts.takeSends() {
		d.push()
	}
	d.posts.takeReceives()
}

// progress passes on what has ended to the queues and counters.
func (d *domain) progress() {
	const peekEvery = 16 // while other traffic keeps coming
	d.pacer.polled()
	d.polls++
	for _, e := range d.endpoints {
		n := e.queue.Spin(d.done[:])
		e.complete(d.done[:n])
		if n == 0 || d.polls%peekEvery == 0 {
			e.receiveByPeeking()
		}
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
