package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/internal/ranks"
)

// lastOrders is how long spawned ranks have to end once their parent has closed.
const lastOrders = 5 * time.Second

// A brood is the ranks of one Spawn.
type brood struct {
	*ranks.Job
	program string
}

func startBrood(ctx context.Context, c Command, port *Port) (*brood, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	spec := ranks.Spec{
		Count: c.Count, Program: c.Program, Args: c.Args, Env: c.Env, Dir: c.Dir,
		Stdout: c.Stdout, Stderr: c.Stderr, Parent: port.Token(),
	}
	if spec.Stdout == nil {
		spec.Stdout = os.Stdout
	}
	if spec.Stderr == nil {
		spec.Stderr = os.Stderr
	}
	started, err := ranks.Start(spec)
	if err != nil {
		return nil, err
	}
	return &brood{started, c.Program}, nil
}

// admit waits for the ranks to connect, or to end without.
func (b *brood) admit(ctx context.Context, g *Group, port *Port) (*pairing, error) {
	go func() {
		select {
		case <-b.Done():
			port.Close()
		case <-port.open.Done():
		}
	}()
	pair, err := g.admitAt(ctx, port)
	if !errors.Is(err, ErrPortClosed) || g.process.lifetime.Err() != nil {
		return pair, err
	}
	if err := b.failure(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%q exited without calling job.Join", b.program)
}

func (b *brood) failure() error {
	if err := b.Wait(); err != nil {
		return fmt.Errorf("spawned %q: %w", b.program, err)
	}
	return nil
}

func (b *brood) kill() {
	b.Signal(syscall.SIGKILL)
	<-b.Done()
}

func (b *brood) succeeded() bool {
	select {
	case <-b.Done():
		return b.Wait() == nil
	default:
		return false
	}
}

// adopt has the process answer for a brood when it closes.
func (p *process) adopt(b *brood) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lifetime.Err() != nil {
		b.kill()
		return
	}
	p.broods = append(slices.DeleteFunc(p.broods, (*brood).succeeded), b)
}

func (p *process) disown(b *brood) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.broods = slices.DeleteFunc(p.broods, func(other *brood) bool { return other == b })
}

// reapBroods ends every spawned rank, and reports failures that Wait has not.
func (p *process) reapBroods() (err error) {
	p.mu.Lock()
	broods := p.broods
	p.broods = nil
	p.mu.Unlock()
	deadline := time.Now().Add(lastOrders)
	for _, b := range broods {
		select {
		case <-b.Done():
		case <-time.After(time.Until(deadline)):
		}
		select {
		case <-b.Done():
			err = errors.Join(err, b.failure())
		default:
			b.kill()
			err = errors.Join(err, fmt.Errorf("spawned %q was killed, since it ran on for %v after Close: call Wait first", b.program, lastOrders))
		}
	}
	return p.world.opError("close", nobody, err)
}
