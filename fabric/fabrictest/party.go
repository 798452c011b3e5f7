package fabrictest

import (
	"bytes"
	"fmt"
	"log/slog"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

// Message sizes that the rules rely on.
const (
	small = 64          // completes without its receive
	large = 256<<10 + 7 // waits for its receive
)

// A party is an endpoint on the provider under test, and usually its one peer.
type party struct {
	*fabric.Endpoint
	t    *trial
	peer *fabric.Peer
	spy  *spy
	log  *logBook
}

// A setting changes the Config that a party is opened with.
type setting func(*fabric.Config)

func over(p provider.Provider) setting {
	return func(c *fabric.Config) { c.Providers = []provider.Provider{p} }
}

func peerTimeout(d time.Duration) setting { return func(c *fabric.Config) { c.PeerTimeout = d } }

func linger(d time.Duration) setting { return func(c *fabric.Config) { c.Linger = d } }

func (t *trial) open(settings ...setting) *party {
	p := &party{t: t, log: new(logBook)}
	config := fabric.Config{
		Provider:  t.provider.Name(),
		Providers: []provider.Provider{t.provider},
		// Longer than the deadline, so that no rule passes merely by timing out.
		PeerTimeout:     2 * t.deadline,
		Linger:          2 * t.deadline,
		UnmatchedBudget: 64 << 20,
		Logger:          slog.New(slog.NewTextHandler(p.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	for _, set := range settings {
		set(&config)
	}
	p.spy = &spy{Provider: config.Providers[0]}
	config.Providers = []provider.Provider{p.spy}

	var err error
	p.Endpoint, err = fabric.Open(config)
	t.ok(err, "Open")
	t.cleanup(func() { _ = p.Close() }) // the rules that care have closed it already
	name := p.Addr().String()
	t.onFailure(func() string { return "the log of " + name + " ends:\n" + p.log.tail() })
	return p
}

// pair returns two parties, the first of which has connected to the second.
func (t *trial) pair(settings ...setting) (a, b *party) {
	a, b = t.open(settings...), t.open(settings...)
	a.peer, b.peer = t.introduce(a, b)
	return a, b
}

// introduce connects from to to, and returns the Peer that each then has.
func (t *trial) introduce(from, to *party) (callee, caller *fabric.Peer) {
	callee, err := from.Connect(t.ctx, to.Addr())
	t.ok(err, "Connect")
	caller, err = to.Accept(t.ctx)
	t.ok(err, "Accept")
	return callee, caller
}

// with returns the same endpoint, talking to another peer.
func (p *party) with(peer *fabric.Peer) *party {
	other := *p
	other.peer = peer
	return &other
}

// lazily returns the same endpoint, talking to other over no connection yet.
func (p *party) lazily(other *party) *party {
	peer, err := p.Peer(other.Addr())
	p.t.ok(err, "Peer")
	return p.with(peer)
}

func (p *party) send(tag fabric.Tag, id, size int) {
	data := payload(id, size)
	p.t.ok(p.peer.Send(p.t.ctx, tag, data), describe("sending", id, size))
	scribble(data)
}

func (p *party) post(tag fabric.Tag, id, size int) fabric.Request {
	return p.peer.PostSend(tag, payload(id, size))
}

// recv checks that the next message with the tag is this one.
func (p *party) recv(tag fabric.Tag, id, size int) {
	p.expect(tag, size).gets(tag, id, size)
}

func (p *party) flush() { p.t.ok(p.peer.Flush(p.t.ctx), "Flush") }

// awaitMessage returns once a message with the tag is waiting.
func (p *party) awaitMessage(tag fabric.Tag) (status fabric.Status) {
	p.t.eventually("Peek to see a message", func() (seen bool) {
		status, seen = p.Peek(fabric.Match{Tag: tag})
		return seen
	})
	return status
}

// holdsNothing checks that no message is left over.
func (p *party) holdsNothing() {
	status, seen := p.Peek(fabric.Match{Ignore: fabric.AnyTag})
	p.t.require(!seen, "a stray message of %d bytes has tag %d", status.Size, status.Tag)
}

// A receipt is a posted receive.
type receipt struct {
	fabric.Request
	t    *trial
	from *fabric.Peer
	buf  []byte
}

// slack is room beyond the message, which a receive must leave alone.
const slack = 16

func (p *party) expect(tag fabric.Tag, size int) receipt {
	return p.expectMatch(fabric.Match{From: p.peer, Tag: tag}, size)
}

func (p *party) expectMatch(m fabric.Match, size int) receipt {
	buf := make([]byte, size+slack)
	return receipt{p.PostRecv(m, buf), p.t, p.peer, buf}
}

// gets checks that the receive ends with this message from the party's peer.
func (r receipt) gets(tag fabric.Tag, id, size int) {
	what := describe("receiving", id, size)
	status := r.t.wait(r.Request, what)
	want := fabric.Status{From: r.from, Tag: tag, Len: size, Size: size}
	r.t.require(status == want, "%s gave %+v, want %+v", what, status, want)
	r.t.ok(compare(r.buf[:size], id, size), what)
	r.t.require(bytes.Equal(r.buf[len(r.buf)-slack:], make([]byte, slack)), "%s wrote beyond the message", what)
}

func describe(verb string, id, size int) string {
	return fmt.Sprintf("%s message %d (%d bytes)", verb, id, size)
}

func (t *trial) wait(r fabric.Request, what string) fabric.Status {
	status, err := r.Wait(t.ctx)
	t.ok(err, what)
	return status
}

func (t *trial) waitAll(sends ...fabric.Request) {
	for _, send := range sends {
		t.wait(send, "a posted send")
	}
}

func (t *trial) waitFor(r fabric.Request, want error, what string) {
	_, err := r.Wait(t.ctx)
	t.is(err, want, what)
}

// deliver sends one message, and sees it arrive.
func (t *trial) deliver(from, to *party, id, size int) {
	const tag = 77
	send := from.post(tag, id, size)
	to.recv(tag, id, size)
	t.waitAll(send)
}

// roundTrip returns once b has seen all that a had sent, and a all that b made of
// it. What has not happened by then is not merely late. It uses a space of its
// own, where no wildcard sees it.
func (t *trial) roundTrip(a, b *party) {
	for _, way := range [][2]*party{{a, b}, {b, a}} {
		from, to := way[0], way[1]
		t.ok(from.Space("round trip").Send(t.ctx, from.peer, 0, nil), "sending on a round trip")
		_, err := to.Space("round trip").Recv(t.ctx, fabric.Match{From: to.peer}, nil)
		t.ok(err, "receiving on a round trip")
	}
}

// eagerLimit is the longest message that travels without waiting for its receive.
func (p *party) eagerLimit() int {
	limit := min(p.spy.traits.MaxBody, 64<<10)
	if eager := p.spy.traits.MaxEager; eager > 0 {
		return min(limit, eager)
	}
	return limit
}

// lossTimeout makes a peer's end noticeable in time on RDMA, where only the peer
// timeout can tell of it.
func (t *trial) lossTimeout() setting {
	return func(c *fabric.Config) {
		if t.traits().Class == provider.RDMA {
			c.PeerTimeout = min(t.deadline, defaultDeadline) / 4
		}
	}
}

func (t *trial) traits() (traits provider.Traits) {
	t.part("", func(t *trial) { traits = t.station().traits })
	t.exitIfDecided()
	return traits
}
