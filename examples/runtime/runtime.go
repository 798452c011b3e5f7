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

	tasks   []task   // by the id that the queue reports
	freeIDs []uint64 // of tasks that have ended
	err     error    // why it stopped
}

type task struct {
	request fabric.Request
	then    Callback
}

// A Callback runs when an operation has succeeded. It may start others.
type Callback func(fabric.Status)

// NewRuntime makes a runtime that talks to those of the same name on other endpoints.
func NewRuntime(endpoint *fabric.Endpoint, name string) *Runtime {
	return &Runtime{space: endpoint.Space("example/runtime/" + name)}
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
	if len(r.freeIDs) == 0 {
		r.freeIDs, r.tasks = append(r.freeIDs, uint64(len(r.tasks))), append(r.tasks, task{})
	}
	last := len(r.freeIDs) - 1
	id := r.freeIDs[last]
	r.freeIDs, r.tasks[id] = r.freeIDs[:last], task{request, then}
	request.Notify(&r.queue, id)
}

// Pending counts the operations that have not ended.
func (r *Runtime) Pending() int { return len(r.tasks) - len(r.freeIDs) }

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
	r.tasks[c.ID], r.freeIDs = task{}, append(r.freeIDs, c.ID)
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
		t.request.Cancel() // which does nothing to a free id's zero Request
	}
}
