package fabrictest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A rule runs in the near process, but what it drives may be in the far one. So it
// holds handles and not pointers, and each thing that it does to an object is a
// procedure: a function, written once, that runs wherever that object is.

// An id names an object among those that a trial keeps in one process. Zero
// names the zero value.
type id[T any] uint64

// A shelf holds a trial's objects until the trial ends.
type shelf struct {
	mu      sync.Mutex
	objects []any
}

func keep[T any](t *trial, object T) id[T] {
	t.shelf.mu.Lock()
	defer t.shelf.mu.Unlock()
	t.shelf.objects = append(t.shelf.objects, object)
	return id[T](len(t.shelf.objects))
}

func (i id[T]) in(t *trial) (object T) {
	t.shelf.mu.Lock()
	defer t.shelf.mu.Unlock()
	if i == 0 {
		return object
	}
	return t.shelf.objects[i-1].(T)
}

// A place is one of the two processes.
type place struct {
	t      *trial
	remote bool // it is not this one
}

func (t *trial) near() place { return place{t, false} }

// far is the near process too, if there is no other.
func (t *trial) far() place { return place{t, t.control != nil && !t.serving} }

func (t *trial) places() []place {
	if far := t.far(); far.remote {
		return []place{t.near(), far}
	}
	return []place{t.near()}
}

// A handle is an object in either process.
type handle[T any] struct {
	place
	id  id[T]
	ctx context.Context // nil for the trial's
}

func (i id[T]) at(p place) handle[T] { return handle[T]{place: p, id: i} }

// itself is the subject of a procedure that needs no object.
func (p place) itself() handle[none] { return handle[none]{place: p} }

// within gives calls on the object a context, which must have a deadline or be over.
func (h handle[T]) within(ctx context.Context) handle[T] {
	if ctx != h.t.ctx {
		h.ctx = ctx
	}
	return h
}

// here returns an object that the rule has put in its own process.
func (h handle[T]) here() T {
	h.t.require(!h.remote, "the rule needs this object in its own process")
	return h.id.in(h.t)
}

// none is no subject, no arguments or no result.
type none struct{}

// A call is what a procedure runs under.
type call struct {
	*trial
	ctx    context.Context
	caller place // if it is remote, the buffers among the arguments are copies
}

// A procedure does something to a T. Its arguments and result must suit package gob.
type procedure[T, A, R any] struct {
	name string
	run  func(call, T, A) R
}

// procedures has, by name, what decodes a call and starts it.
var procedures = map[string]func(*control, header) error{}

func define[T, A, R any](name string, run func(call, T, A) R) procedure[T, A, R] {
	p := procedure[T, A, R]{name, run}
	if procedures[name] != nil {
		panic("two procedures are named " + name)
	}
	procedures[name] = func(c *control, h header) error {
		var args A
		err := c.decoder.Decode(&args)
		if err == nil {
			go p.serve(c, h, args)
		}
		return err
	}
	return p
}

// defineAction is define for a procedure with no result.
func defineAction[T, A any](name string, run func(call, T, A)) procedure[T, A, none] {
	return define(name, func(c call, subject T, args A) none {
		run(c, subject, args)
		return none{}
	})
}

// on runs the procedure. Trouble fails the rule, but the far process carries on with
// a zero result, since it calls from inside a provider or an engine.
func (p procedure[T, A, R]) on(h handle[T], args A) R {
	result, err := p.try(h, args)
	if err != nil && !h.t.serving {
		h.t.failf("%v", err)
	}
	return result
}

func (p procedure[T, A, R]) try(h handle[T], args A) (result R, err error) {
	t := h.t
	if !h.remote {
		c := call{t, t.ctx, t.near()}
		if h.ctx != nil {
			c.ctx = h.ctx
		}
		return p.run(c, h.id.in(t), args), nil
	}
	replied := new(R) // a reply may yet be written here after the connection has failed
	failure, err := t.control.call(p.header(h), args, replied)
	switch {
	case err != nil:
		return result, fmt.Errorf("lost the far process: %w", err)
	case failure != "":
		return *replied, errors.New("in the far process: " + failure)
	}
	return *replied, nil
}

// start runs the procedure in the other process, and does not wait for it.
func (p procedure[T, A, R]) start(h handle[T], args A) {
	h.t.control.send(markMessage, p.header(h), args)
}

func (p procedure[T, A, R]) header(h handle[T]) header {
	call := header{Procedure: p.name, Trial: h.t.number, Subject: uint64(h.id)}
	if h.ctx != nil {
		call.Cancelled = errors.Is(h.ctx.Err(), context.Canceled)
		if deadline, ok := h.ctx.Deadline(); ok {
			call.Timeout = max(time.Until(deadline), 1)
		}
	}
	return call
}

// serve runs a call from the other process, and replies however that ends.
func (p procedure[T, A, R]) serve(c *control, h header, args A) {
	var result R
	reply := header{Call: h.Call, Failure: "the rule is over"}
	defer func() {
		if h.Call != 0 {
			c.send(markMessage, reply, result)
		}
	}()
	t := c.trial.Load()
	if t == nil || h.Trial != 0 && h.Trial != t.number {
		return
	}
	defer func() { reply.Failure = t.failureSoFar() }()
	defer t.catchPanic()

	ctx, cancel := t.ctx, func() {}
	if h.Cancelled {
		ctx = t.ended()
	} else if h.Timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, h.Timeout)
	}
	defer cancel()
	result = p.run(call{t, ctx, place{t, true}}, id[T](h.Subject).in(t), args)
}
