//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// hangAfter is twice as long as any fault lasts.
const hangAfter = 30 * time.Second

// forever is for the operations that must end by themselves if their peer dies.
var forever = context.Background()

// A conversation is all the traffic with one peer, which runs the same workers.
type conversation struct {
	id      int
	peer    *fabric.Peer
	remote  bool            // the peer is on another host
	alive   context.Context // ends with the peer, for receives from anyone
	workers sync.WaitGroup
	counted [counters]uint64 // the bytes that are in self.counts already

	mu        sync.Mutex           // guards the rest
	lastStep  map[string]time.Time // by worker
	deadlines map[string]time.Time // by worker, while it is in a call that has one
	lost      error
	wrong     []error
}

func converse(id int, peer *fabric.Peer, remote bool) *conversation {
	alive, cancel := context.WithCancel(forever)
	go func() {
		<-peer.Done()
		cancel()
	}()
	c := &conversation{id: id, peer: peer, remote: remote, alive: alive, lastStep: map[string]time.Time{}, deadlines: map[string]time.Time{}}
	for number := range streamSizes {
		sender, receiver := fmt.Sprint("sender ", number), fmt.Sprint("receiver ", number)
		c.work(sender, c.newStream(sender, number, self.ID, id).send)
		c.work(receiver, c.newStream(receiver, number, id, self.ID).receive)
	}
	c.startOneSided()
	return c
}

// errFinished is what a worker's last step returns if all went well.
var errFinished = errors.New("finished")

// work repeats a step in a goroutine of its own, until it gives an error.
func (c *conversation) work(name string, step func() error) {
	c.workers.Go(func() {
		var err error
		for err == nil {
			c.noteProgress(name)
			err = step()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.lastStep, name)
		if errors.Is(err, fabric.ErrPeerLost) && !errors.Is(err, fabric.ErrProtocol) {
			c.lost = err
		} else if !errors.Is(err, errFinished) {
			c.wrong = append(c.wrong, fmt.Errorf("%s: %w", name, err))
		}
	})
}

// noteProgress tells a slow worker from one that hangs.
func (c *conversation) noteProgress(worker string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastStep[worker] = time.Now()
}

// outcome never lets the loss of the peer hide something worse.
func (c *conversation) outcome() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wrong != nil {
		return errors.Join(c.wrong...)
	}
	return c.lost
}

func (c *conversation) stuck() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, at := range c.lastStep {
		if idle := time.Since(at); idle > hangAfter {
			err = errors.Join(err, fmt.Errorf("%s has hung for %v", name, idle.Round(time.Second)))
		}
	}
	return err
}

// overdue reports the calls that have outlasted their deadlines.
func (c *conversation) overdue() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, deadline := range c.deadlines {
		if late := time.Since(deadline); late > deadlineGrace {
			err = errors.Join(err, fmt.Errorf("%s, with rank %d, is %v past its deadline", name, c.id, late.Round(time.Second)))
		}
	}
	return err
}

// await waits for every worker to end.
func (c *conversation) await(deadline time.Time) error {
	ended := make(chan struct{})
	go func() {
		c.workers.Wait()
		close(ended)
	}()
	select {
	case <-ended:
		return nil
	case <-time.After(time.Until(deadline)):
		return errors.Join(fmt.Errorf("the conversation with rank %d, %v, does not end", c.id, c.peer), c.stuck())
	}
}

// unsealed reports the paths to another host that have carried messages in the clear.
func (c *conversation) unsealed() (err error) {
	for _, path := range c.peer.Paths() {
		if c.remote && !path.Sealed && path.BytesSent+path.BytesReceived > 0 {
			err = errors.Join(err, fmt.Errorf("the %s path on %s is not sealed", path.Provider, path.Device))
		}
	}
	return err
}

func (c *conversation) countBytes() {
	var now [counters]uint64
	for _, path := range c.peer.Paths() {
		if path.Provider == "shm" {
			now[shmBytes] += path.BytesReceived
		} else {
			now[tcpBytes] += path.BytesReceived
		}
		if c.remote && path.Sealed {
			now[sealedBytes] += path.BytesReceived
		}
	}
	for counter, bytes := range now {
		if bytes > c.counted[counter] {
			self.counts[counter].Add(bytes - c.counted[counter])
			c.counted[counter] = bytes
		}
	}
}

// sharedRandom gives both ends of a stream the same numbers.
func sharedRandom(stream, from, to int) *rand.Rand {
	return rand.New(rand.NewPCG(self.Seed, uint64(from<<32|to<<8|stream)))
}

// anySize is from 0 to limit, and as likely to have any one number of digits.
func anySize(random *rand.Rand, limit int) int {
	return random.IntN(min(limit, 1<<random.IntN(bits.Len(uint(limit))+1)) + 1)
}
