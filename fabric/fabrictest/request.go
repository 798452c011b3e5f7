package fabrictest

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

// A request is a fabric.Request in either process.
type request struct {
	owner handle[*resident]
	id    id[*posted]
	into  []byte // where Wait puts what was received
}

// posted is a request as its own process sees it.
type posted struct {
	fabric.Request
	owner      *resident
	from, into []byte // until Wait has given the outcome
}

// adopt makes a request of one that the party has posted in this process.
func (p *party) adopt(r fabric.Request) request {
	return request{owner: p.handle, id: keep(p.t, &posted{Request: r, owner: p.here()})}
}

func (r request) handle() handle[*posted] { return r.id.at(r.owner.place) }

func (r request) Wait(ctx context.Context) (status, error) {
	return waitRequest.on(r.handle().within(ctx), none{}).deliver(r.owner, r.into)
}

func (r request) Done() bool { return testRequest.on(r.handle(), none{}) }
func (r request) Cancel()    { cancelRequest.on(r.handle(), none{}) }

// Notify needs the request to be in this process, with the Queue.
func (r request) Notify(q *fabric.Queue, id uint64) { r.handle().here().Notify(q, id) }

var (
	testRequest   = define("request.done", func(_ call, p *posted, _ none) bool { return p.Done() })
	cancelRequest = defineAction("request.cancel", func(_ call, p *posted, _ none) { p.Cancel() })
	waitRequest   = define("request.wait", func(c call, p *posted, _ none) completion {
		status, err := p.Wait(c.ctx)
		from, into := p.from, p.into
		p.from, p.into = nil, nil
		c.reuse(from)
		return p.owner.complete(c, status, err, into)
	})
)

// A status is a fabric.Status in either process.
type status struct {
	From      peer
	Tag       fabric.Tag
	Len, Size int
}

type statusCard struct {
	From      peerCard
	Tag       fabric.Tag
	Len, Size int
}

func (r *resident) describe(t *trial, s fabric.Status) statusCard {
	return statusCard{r.introduce(t, s.From), s.Tag, s.Len, s.Size}
}

func (s statusCard) of(owner handle[*resident]) status {
	return status{s.From.of(owner), s.Tag, s.Len, s.Size}
}

// A completion is how an operation ended, and what it left in its buffer.
type completion struct {
	Status  statusCard
	Outcome outcome
	Buf     content
}

func (r *resident) complete(c call, s fabric.Status, err error, into []byte) completion {
	return completion{r.describe(c.trial, s), outcome{err}, c.giveBack(into)}
}

func (c completion) deliver(owner handle[*resident], into []byte) (status, error) {
	if owner.remote {
		copy(into, c.Buf)
	}
	return c.Status.of(owner), c.Outcome.err
}
