package fabrictest

import (
	"bytes"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

// Message sizes that the rules rely on.
const (
	small = 64          // completes without its receive
	large = 256<<10 + 7 // waits for its receive
)

// An endpoint is a fabric.Endpoint on the provider under test, in either process. It
// has the methods of its default space, and most rules give it one peer.
type endpoint struct {
	handle[*localEndpoint]
	space
	addr   fabric.Addr
	traits provider.Traits
	rails  []provider.Rail // at the start
	peer   peer
}

// A setting changes how an endpoint is opened.
type setting func(*testCase, *endpointConfig)

func over(f *Faulty) setting {
	return func(t *testCase, c *endpointConfig) { c.Faulty, c.AllowLossless = store(t, f), f.allowLossless }
}

func peerTimeout(d time.Duration) setting {
	return func(_ *testCase, c *endpointConfig) { c.PeerTimeout = d }
}

func linger(d time.Duration) setting { return func(_ *testCase, c *endpointConfig) { c.Linger = d } }

func (t *testCase) open(settings ...setting) *endpoint { return t.near().open(settings...) }

func (t *testCase) openFar(settings ...setting) *endpoint { return t.far().open(settings...) }

func (where process) open(settings ...setting) *endpoint {
	t := where.t
	// Longer than the deadline, so that no rule passes merely by timing out.
	config := endpointConfig{PeerTimeout: 2 * t.deadline, Linger: 2 * t.deadline, UnmatchedBudget: 64 << 20}
	for _, set := range settings {
		set(t, &config)
	}
	if where.remote() {
		t.crossed.Store(true)
	}
	opened, err := openEndpoint(where, config)
	t.ok(err, "Open")
	p := &endpoint{handle: opened.Endpoint, addr: t.parseAddr(opened.Token), traits: opened.Traits, rails: opened.Rails}
	p.space = p.Space("")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endpoints = append(t.endpoints, p)
	t.evidence = append(t.evidence, func() string { return "the log of " + p.addr.String() + " ends:\n" + logTail(p.handle) })
	return p
}

func (t *testCase) parseAddr(token string) fabric.Addr {
	addr, err := fabric.ParseAddr(token)
	t.ok(err, "ParseAddr")
	return addr
}

// pair returns an endpoint in each process. The near one has connected to the far one.
// A rule makes the side whose timing matters the near one, since a call to the far
// process takes as long as a message.
func (t *testCase) pair(settings ...setting) (near, far *endpoint) {
	near = t.open(settings...)
	return near, near.connectTo(t.openFar(settings...))
}

// connectEndpoints connects two endpoints, and returns the Peer that each then has.
func (t *testCase) connectEndpoints(from, to *endpoint) (dialled, accepted peer) {
	dialled, err := from.Connect(t.ctx, to.Addr())
	t.ok(err, "Connect")
	accepted, err = to.Accept(t.ctx)
	t.ok(err, "Accept")
	return dialled, accepted
}

// connectTo gives p a new peer, and returns the other endpoint talking to p.
func (p *endpoint) connectTo(other *endpoint) *endpoint {
	var accepted peer
	p.peer, accepted = p.t.connectEndpoints(p, other)
	return other.with(accepted)
}

// with returns the same endpoint, talking to another peer.
func (p *endpoint) with(another peer) *endpoint {
	other := *p
	other.peer = another
	return &other
}

// lazyPeer returns the same endpoint, talking to other over no connection yet.
func (p *endpoint) lazyPeer(other *endpoint) *endpoint {
	peer, err := p.Peer(other.Addr())
	p.t.ok(err, "Peer")
	return p.with(peer)
}

func (p *endpoint) send(tag fabric.Tag, id, size int) {
	data := payload(id, size)
	p.t.ok(p.Send(p.t.ctx, p.peer, tag, data), describe("sending", id, size))
	scribble(data)
}

func (p *endpoint) post(tag fabric.Tag, id, size int) request {
	return p.PostSend(p.peer, tag, payload(id, size))
}

// recv checks that the next message with the tag is this one.
func (p *endpoint) recv(tag fabric.Tag, id, size int) {
	p.expect(tag, size).requireMessage(tag, id, size)
}

func (p *endpoint) flush() { p.t.ok(p.peer.Flush(p.t.ctx), "Flush") }

// awaitMessage returns once a message with the tag is waiting.
func (p *endpoint) awaitMessage(tag fabric.Tag) (got status) {
	p.t.eventually("Peek to see a message", func() (seen bool) {
		got, seen = p.Peek(match{Tag: tag})
		return seen
	})
	return got
}

// requireNoMessage checks that no message is left over.
func (p *endpoint) requireNoMessage() {
	status, seen := p.Peek(match{Ignore: fabric.AnyTag})
	p.t.require(!seen, "a stray message of %d bytes has tag %d", status.Size, status.Tag)
}

// A postedRecv is a receive, with its buffer and the peer that it expects.
type postedRecv struct {
	request
	from peer
	buf  []byte
}

// slack is room beyond the message, which a receive must leave alone.
const slack = 16

func (p *endpoint) expect(tag fabric.Tag, size int) postedRecv {
	return p.expectMatch(match{From: p.peer, Tag: tag}, size)
}

func (p *endpoint) expectMatch(m match, size int) postedRecv {
	return p.expectFrom(p.peer, m, size)
}

// expectFrom posts a receive for a message that will prove to be from this peer.
func (s space) expectFrom(from peer, m match, size int) postedRecv {
	buf := make([]byte, size+slack)
	return postedRecv{s.PostRecv(m, buf), from, buf}
}

// requireMessage checks that the receive ends with this message from the endpoint's peer.
func (r postedRecv) requireMessage(tag fabric.Tag, id, size int) {
	what := describe("receiving", id, size)
	got, want := r.t.wait(r.request, what), status{From: r.from, Tag: tag, Len: size, Size: size}
	r.t.require(got == want, "%s gave %+v, want %+v", what, got, want)
	r.t.ok(compare(r.buf[:size], id, size), what)
	r.t.require(bytes.Equal(r.buf[len(r.buf)-slack:], make([]byte, slack)), "%s wrote beyond the message", what)
}

func describe(verb string, id, size int) string {
	return fmt.Sprintf("%s message %d (%d bytes)", verb, id, size)
}

func (t *testCase) wait(r request, what string) status {
	status, err := r.Wait(t.ctx)
	t.ok(err, what)
	return status
}

func (t *testCase) waitAll(sends ...request) {
	for _, send := range sends {
		t.wait(send, "a posted send")
	}
}

func (t *testCase) waitFor(r request, want error, what string) {
	t.is(errOf(r.Wait(t.ctx)), want, what)
}

// deliver sends one message, and sees it arrive.
func (t *testCase) deliver(from, to *endpoint, id, size int) {
	const tag = 77
	send := from.post(tag, id, size)
	to.recv(tag, id, size)
	t.waitAll(send)
}

// roundTrip returns once b has seen all that a had sent, and a has seen b's replies.
// So an effect that is missing by then will never come. It uses a space of its own,
// where no wildcard sees it.
func (t *testCase) roundTrip(a, b *endpoint) {
	for _, way := range [][2]*endpoint{{a, b}, {b, a}} {
		from, to := way[0], way[1]
		t.ok(from.Space("round trip").Send(t.ctx, from.peer, 0, nil), "sending on a round trip")
		_, err := to.Space("round trip").Recv(t.ctx, match{From: to.peer}, nil)
		t.ok(err, "receiving on a round trip")
	}
}

// requireAllReceived checks that neither endpoint has a message waiting, or on its way.
func (t *testCase) requireAllReceived(a, b *endpoint) {
	t.roundTrip(a, b)
	a.requireNoMessage()
	b.requireNoMessage()
}

// eagerLimit is the longest message that travels without waiting for its receive.
func (p *endpoint) eagerLimit() int {
	limit := min(p.traits.MaxBody, 64<<10)
	if eager := p.traits.MaxEager; eager > 0 {
		return min(limit, eager)
	}
	return limit
}

// lossTimeout makes a peer's end noticeable in time on RDMA, where only the peer
// timeout can tell of it.
func lossTimeout(t *testCase, c *endpointConfig) {
	if t.traits().Class == provider.RDMA {
		c.PeerTimeout = min(t.deadline, defaultDeadline) / 4
	}
}

func (t *testCase) traits() (traits provider.Traits) {
	t.subtest("", func(t *testCase) { traits = t.near().openPort().traits })
	return traits
}
