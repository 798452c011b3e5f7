package verbs

import (
	"context"
	"slices"
	"sync"
)

// gates bound the calls that block in the kernel for one device, each of which takes a thread.
// mlx5 has 32 slots for commands, which every process on the host shares.
type gates struct {
	starting  gate // the first command of a dial, apart so that new dials do not hold up those under way
	finishing gate // the other commands
	resolving gate // calls that may wait a second for a neighbour, and need no slot
}

var deviceGates sync.Map // by the device's name, for the whole process

func gatesFor(device string) *gates {
	g, _ := deviceGates.LoadOrStore(device, &gates{starting: gate{free: 4}, finishing: gate{free: 8}, resolving: gate{free: 32}})
	return g.(*gates)
}

// A gate admits the latest caller first. Under overload, the earliest would be about to time out.
type gate struct {
	mu      sync.Mutex // guards the rest
	free    int
	waiting []chan struct{}
}

// do makes the call when there is room, unless ctx ends first.
func (g *gate) do(ctx context.Context, call func() error) error {
	if entered := g.enter(ctx); !entered {
		return context.Cause(ctx)
	}
	defer g.leave()
	return call()
}

func (g *gate) enter(ctx context.Context) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.free > 0 {
		g.free--
		return true
	}
	turn := make(chan struct{})
	g.waiting = append(g.waiting, turn)
	g.mu.Unlock()
	select {
	case <-turn:
	case <-ctx.Done():
	}
	g.mu.Lock()
	i := slices.Index(g.waiting, turn)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return i < 0
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	last := len(g.waiting) - 1
	if last < 0 {
		g.free++
		return
	}
	close(g.waiting[last])
	g.waiting = g.waiting[:last]
}
