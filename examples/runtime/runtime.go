package main

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

// A Runtime runs callbacks as sends and receives end, all on the goroutine that
// calls Run. It shares an endpoint with the program that embeds it, but neither
// sees the other's messages. Only that one goroutine may use it.
type Runtime struct {
	space fabric.Space
	queue fabric.Queue

	tasks  map[uint64]task // by the id that the queue reports
	lastID uint64
	err    error // why it stopped
}

type task struct {
	request fabric.Request
	then    Callback
}

// A Callback runs when an operation has succeeded. It may start others.
type Callback func(fabric.Status)

// NewRuntime makes a runtime that talks to those of the same name on other endpoints.
func NewRuntime(endpoint *fabric.Endpoint, name string) *Runtime {
	return &Runtime{space: endpoint.Space("example/runtime/" + name), tasks: map[uint64]task{}}
}

// Send starts a send, which owns data until it ends.
func (r *Runtime) Send(to *fabric.Peer, tag fabric.Tag, data []byte, then Callback) {
	r.track(r.space.PostSend(to, tag, data), then)
}

// Recv starts a receive, which owns buf until it ends.
func (r *Runtime) Recv(m fabric.Match, buf []byte, then Callback) {
	r.track(r.space.PostRecv(m, buf), then)
}

func (r *Runtime) track(request fabric.Request, then Callback) {
	r.lastID++
	r.tasks[r.lastID] = task{request, then}
	request.Notify(&r.queue, r.lastID)
}

// Pending counts the operations that have not ended.
func (r *Runtime) Pending() int { return len(r.tasks) }

// Run runs callbacks until no operation is left. If one fails or ctx ends, it
// cancels the rest and returns the error, once every buffer is free.
func (r *Runtime) Run(ctx context.Context) error {
	batch := make([]fabric.Completion, 256)
	for r.Pending() > 0 {
		if r.err != nil {
			ctx = context.WithoutCancel(ctx) // cancelled operations still report
		} else if ctx.Err() != nil { // a queue that is never empty would not notice
			r.stop(ctx.Err())
			continue
		}
		n, err := r.queue.Wait(ctx, batch)
		if err != nil {
			r.stop(err)
		}
		for _, c := range batch[:n] {
			r.finish(c)
		}
	}
	return r.err
}

func (r *Runtime) finish(c fabric.Completion) {
	then := r.tasks[c.ID].then
	delete(r.tasks, c.ID)
	if c.Err != nil {
		r.stop(c.Err)
	} else if r.err == nil {
		then(c.Status)
	}
}

func (r *Runtime) stop(cause error) {
	if r.err != nil {
		return
	}
	r.err = cause
	for _, t := range r.tasks {
		t.request.Cancel()
	}
}
