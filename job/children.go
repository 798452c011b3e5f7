package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/internal/launch/ranks"
)

// childExitTimeout is how long spawned ranks have to end once their parent has closed.
const childExitTimeout = 5 * time.Second

// A childJob is the ranks of one Spawn.
type childJob struct {
	*ranks.Job
	program string
}

func startChildJob(ctx context.Context, c Command, port *Port) (*childJob, error) {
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
	return &childJob{started, c.Program}, nil
}

// acceptClient waits for the ranks to connect, or to exit.
func (b *childJob) acceptClient(ctx context.Context, g *Group, port *Port) (*pairing, error) {
	go func() {
		select {
		case <-b.Done():
			port.Close()
		case <-port.open.Done():
		}
	}()
	pair, err := g.acceptAtPort(ctx, port)
	if !errors.Is(err, ErrPortClosed) || g.process.lifetime.Err() != nil {
		return pair, err
	}
	if err := b.failure(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%q exited without calling job.Join", b.program)
}

func (b *childJob) failure() error {
	if err := b.Wait(); err != nil {
		return fmt.Errorf("spawned %q: %w", b.program, err)
	}
	return nil
}

func (b *childJob) kill() {
	b.Signal(syscall.SIGKILL)
	<-b.Done()
}

func (b *childJob) succeeded() bool {
	select {
	case <-b.Done():
		return b.Wait() == nil
	default:
		return false
	}
}

// trackChild has the process end a child job when it closes.
func (p *process) trackChild(b *childJob) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lifetime.Err() != nil {
		b.kill()
		return
	}
	p.children = append(slices.DeleteFunc(p.children, (*childJob).succeeded), b)
}

func (p *process) untrackChild(b *childJob) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.children = slices.DeleteFunc(p.children, func(other *childJob) bool { return other == b })
}

// reapChildren ends every spawned rank, and reports failures that Wait has not.
func (p *process) reapChildren() (err error) {
	p.mu.Lock()
	children := p.children
	p.children = nil
	p.mu.Unlock()
	deadline := time.Now().Add(childExitTimeout)
	for _, b := range children {
		select {
		case <-b.Done():
		case <-time.After(time.Until(deadline)):
		}
		select {
		case <-b.Done():
			err = errors.Join(err, b.failure())
		default:
			b.kill()
			err = errors.Join(err, fmt.Errorf("spawned %q was killed, since it ran on for %v after Close: call Wait first", b.program, childExitTimeout))
		}
	}
	return p.world.opError("close", noMember, err)
}
