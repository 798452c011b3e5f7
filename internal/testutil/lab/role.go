package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// None is the input or output of a role that has none.
type None struct{}

// A Role is a function that runs in a [Process]. Its input and output travel as
// JSON. A process can play several roles at once.
type Role[In, Out any] struct{ name string }

// NewRole names a function. It must initialise a package-level variable, so
// that parent and child both know the name.
func NewRole[In, Out any](name string, play func(context.Context, *Rank, In) (Out, error)) Role[In, Out] {
	if roles[name] != nil {
		panic("lab: two roles are named " + name)
	}
	roles[name] = func(ctx context.Context, r *Rank, input json.RawMessage) (json.RawMessage, error) {
		var in In
		if err := json.Unmarshal(input, &in); err != nil {
			return nil, err
		}
		out, err := play(ctx, r, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
	return Role[In, Out]{name}
}

// NewTask is [NewRole] for a function with no output.
func NewTask[In any](name string, play func(context.Context, *Rank, In) error) Role[In, None] {
	return NewRole(name, func(ctx context.Context, r *Rank, in In) (None, error) {
		return None{}, play(ctx, r, in)
	})
}

// Run plays the role to its end, which must be a success.
func (r Role[In, Out]) Run(p *Process, in In) Out {
	p.t.Helper()
	return r.Start(p, in).Wait()
}

// Start begins to play the role.
func (r Role[In, Out]) Start(p *Process, in In) *Call[Out] {
	p.t.Helper()
	input, err := json.Marshal(in)
	must(p.t, err)
	p.lastID++
	call := &Call[Out]{process: p, role: r.name, id: p.lastID, replies: make(chan reply, maxSteps+1)}
	p.mu.Lock()
	p.calls[call.id] = call.replies
	p.mu.Unlock()
	call.send(request{ID: call.id, Role: r.name, Input: input})
	return call
}

// maxSteps is how far a role may be ahead of [Call.AwaitStep].
const maxSteps = 8

// ErrExited is the outcome of a call whose process ended first.
var ErrExited = errors.New("the process exited")

// A Call is a role being played. Its outcome is given once.
type Call[Out any] struct {
	process *Process
	role    string
	id      int
	replies chan reply
	moving  func() bool // if set, whether work has gone on since it was last asked
}

// Cancel cancels the role's context.
func (c *Call[Out]) Cancel() { c.send(request{ID: c.id, Cancel: true}) }

// AwaitStep waits for the role's next [Rank.Step].
func (c *Call[Out]) AwaitStep() {
	c.process.t.Helper()
	if r, alive := c.next(); !alive || !r.Step {
		c.process.t.Fatalf("%s ended %q a step early: %v", c.process, c.role, r.Err)
	}
}

// Wait returns the role's output, and fails on an error.
func (c *Call[Out]) Wait() Out {
	c.process.t.Helper()
	out, err := c.outcome()
	must(c.process.t, err)
	return out
}

// Err waits for the role and returns its error, in which [errors.Is] still
// finds those of package fabric.
func (c *Call[Out]) Err() error {
	c.process.t.Helper()
	_, err := c.outcome()
	return err
}

func (c *Call[Out]) outcome() (out Out, err error) {
	c.process.t.Helper()
	r, alive := c.next()
	for r.Step {
		r, alive = c.next()
	}
	switch {
	case !alive:
		err = ErrExited
	case r.Err != nil:
		err = r.Err
	default:
		return out, json.Unmarshal(r.Output, &out)
	}
	return out, fmt.Errorf("%s in %q: %w", c.process, c.role, err)
}

func (c *Call[Out]) next() (r reply, alive bool) {
	c.process.t.Helper()
	select {
	case r = <-c.replies:
		return r, true
	case <-c.process.exited:
	case <-time.After(Patience):
		if c.moving != nil && c.moving() {
			return c.next()
		}
		c.process.t.Fatalf("%s hung in %q", c.process, c.role)
	}
	select {
	case r = <-c.replies:
		return r, true
	default:
		return r, false
	}
}

func (c *Call[Out]) send(r request) {
	_ = json.NewEncoder(c.process.stdin).Encode(r) // a dead process gives ErrExited later
}
