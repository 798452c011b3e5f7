package job

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// lastWords is how long Close waits for notices that still need a connection.
// Without one, its receiver learns that this process left, but not why.
const lastWords = 500 * time.Millisecond

// A courier makes the sends that the program did not ask for, and keeps them from
// spoiling the report of Close. The endpoint would count one that is still pending as
// a message lost. And it takes one that fails as having told the program of a death,
// after which it says nothing of the program's own messages to that peer.
type courier struct {
	awaiting sync.WaitGroup

	mu      sync.Mutex // guards the rest
	closed  bool
	parcels []parcel
	lost    []*fabric.Peer // at which a send has failed
}

// A parcel is a send that nobody waits for.
type parcel struct {
	to      *fabric.Peer
	request fabric.Request
}

func (c *courier) send(space fabric.Space, to *fabric.Peer, tag fabric.Tag, body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || hasEnded(to) {
		return
	}
	if len(c.parcels) == cap(c.parcels) {
		c.parcels = slices.DeleteFunc(c.parcels, func(p parcel) bool {
			done := p.request.Done()
			if done {
				c.settle(context.Background(), p)
			}
			return done
		})
	}
	c.parcels = append(c.parcels, parcel{to, space.PostSend(to, tag, body)})
}

// await posts a send and waits for it. Its ctx must end with the process's lifetime.
func (c *courier) await(ctx context.Context, to *fabric.Peer, post func() fabric.Request) error {
	if hasEnded(to) {
		return fabric.ErrPeerClosed
	}
	if !c.enter() {
		return fabric.ErrClosed
	}
	defer c.awaiting.Done()
	_, err := post().Wait(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.note(to, err)
	return err
}

func (c *courier) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.awaiting.Add(1)
	}
	return !c.closed
}

func (c *courier) settle(ctx context.Context, p parcel) {
	_, err := p.request.Wait(ctx)
	c.note(p.to, err)
}

func (c *courier) note(to *fabric.Peer, err error) {
	if errors.Is(err, fabric.ErrPeerLost) {
		c.lost = append(c.lost, to)
	}
}

// close ends every send, and makes the reports that the endpoint will leave out.
func (c *courier) close() (err error) {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.awaiting.Wait() // after which nothing else touches the courier

	ctx, cancel := context.WithTimeout(context.Background(), lastWords)
	defer cancel()
	for _, p := range c.parcels {
		c.settle(ctx, p)
	}
	for _, peer := range c.lost {
		err = errors.Join(err, peer.Close())
	}
	return err
}

func hasEnded(peer *fabric.Peer) bool {
	select {
	case <-peer.Done():
		return true
	default:
		return false
	}
}
