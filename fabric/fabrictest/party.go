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

// A party is an endpoint on the provider under test, and usually its one peer.
type party struct {
	handle[*resident]
	addr   fabric.Addr
	traits provider.Traits
	rails  []provider.Rail // at the start
	peer   peer
}

// A setting changes how a party is opened.
type setting func(*trial, *setup)

func over(f *Faulty) setting {
	return func(t *trial, s *setup) { s.Faulty, s.Mortal = keep(t, f), f.allowLossless }
}

func peerTimeout(d time.Duration) setting { return func(_ *trial, s *setup) { s.PeerTimeout = d } }

func linger(d time.Duration) setting { return func(_ *trial, s *setup) { s.Linger = d } }

func (t *trial) open(settings ...setting) *party { return t.near().open(settings...) }

func (t *trial) openFar(settings ...setting) *party { return t.far().open(settings...) }

func (where place) open(settings ...setting) *party {
	t := where.t
	// Longer than the deadline, so that no rule passes merely by timing out.
	s := setup{PeerTimeout: 2 * t.deadline, Linger: 2 * t.deadline, UnmatchedBudget: 64 << 20}
	for _, set := range settings {
		set(t, &s)
	}
	if where.remote {
		t.crossed.Store(true)
	}
	card, err := openEndpoint.on(where.itself(), s).split()
	t.ok(err, "Open")
	p := &party{handle: card.ID.at(where), addr: t.parseAddr(card.Token), traits: card.Traits, rails: card.Rails}
	t.parties = append(t.parties, p)
	t.cleanup(t.closeParties)
	t.onFailure(func() string {
		log, _ := readLog.try(p.handle, none{}) // a process that is lost has none to show
		return "the log of " + p.addr.String() + " ends:\n" + log.tail()
	})
	return p
}

// closeParties closes them together, since after a failure one alone would linger over
// sends that the other will never receive. The rules that care have closed them already.
func (t *trial) closeParties() {
	for _, p := range t.parties {
		t.spawn(func() { _ = p.Close() })
	}
	t.parties = nil
}

func (t *trial) parseAddr(token string) fabric.Addr {
	addr, err := fabric.ParseAddr(token)
	t.ok(err, "ParseAddr")
	return addr
}

func (p *party) log() lines { return readLog.on(p.handle, none{}) }

// pair returns a party in each process. The near one has connected to the far one.
// A rule puts near the side whose timing matters, since a call to the far process
// takes as long as a message.
func (t *trial) pair(settings ...setting) (near, far *party) {
	near, far = t.open(settings...), t.openFar(settings...)
	near.peer, far.peer = t.introduce(near, far)
	return near, far
}

// introduce connects from to to, and returns the Peer that each then has.
func (t *trial) introduce(from, to *party) (callee, caller peer) {
	callee, err := from.Connect(t.ctx, to.Addr())
	t.ok(err, "Connect")
	caller, err = to.Accept(t.ctx)
	t.ok(err, "Accept")
	return callee, caller
}

// with returns the same endpoint, talking to another peer.
func (p *party) with(another peer) *party {
	other := *p
	other.peer = another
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

func (p *party) post(tag fabric.Tag, id, size int) request {
	return p.peer.PostSend(tag, payload(id, size))
}

// recv checks that the next message with the tag is this one.
func (p *party) recv(tag fabric.Tag, id, size int) {
	p.expect(tag, size).gets(tag, id, size)
}

func (p *party) flush() { p.t.ok(p.peer.Flush(p.t.ctx), "Flush") }

// awaitMessage returns once a message with the tag is waiting.
func (p *party) awaitMessage(tag fabric.Tag) (got status) {
	p.t.eventually("Peek to see a message", func() (seen bool) {
		got, seen = p.Peek(match{Tag: tag})
		return seen
	})
	return got
}

// holdsNothing checks that no message is left over.
func (p *party) holdsNothing() {
	status, seen := p.Peek(match{Ignore: fabric.AnyTag})
	p.t.require(!seen, "a stray message of %d bytes has tag %d", status.Size, status.Tag)
}

// A receipt is a posted receive.
type receipt struct {
	request
	t    *trial
	from peer
	buf  []byte
}

// slack is room beyond the message, which a receive must leave alone.
const slack = 16

func (p *party) expect(tag fabric.Tag, size int) receipt {
	return p.expectMatch(match{From: p.peer, Tag: tag}, size)
}

func (p *party) expectMatch(m match, size int) receipt {
	buf := make([]byte, size+slack)
	return receipt{p.PostRecv(m, buf), p.t, p.peer, buf}
}

// gets checks that the receive ends with this message from the party's peer.
func (r receipt) gets(tag fabric.Tag, id, size int) {
	what := describe("receiving", id, size)
	got, want := r.t.wait(r.request, what), status{From: r.from, Tag: tag, Len: size, Size: size}
	r.t.require(got == want, "%s gave %+v, want %+v", what, got, want)
	r.t.ok(compare(r.buf[:size], id, size), what)
	r.t.require(bytes.Equal(r.buf[len(r.buf)-slack:], make([]byte, slack)), "%s wrote beyond the message", what)
}

func describe(verb string, id, size int) string {
	return fmt.Sprintf("%s message %d (%d bytes)", verb, id, size)
}

func (t *trial) wait(r request, what string) status {
	status, err := r.Wait(t.ctx)
	t.ok(err, what)
	return status
}

func (t *trial) waitAll(sends ...request) {
	for _, send := range sends {
		t.wait(send, "a posted send")
	}
}

func (t *trial) waitFor(r request, want error, what string) {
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
		_, err := to.Space("round trip").Recv(t.ctx, match{From: to.peer}, nil)
		t.ok(err, "receiving on a round trip")
	}
}

// eagerLimit is the longest message that travels without waiting for its receive.
func (p *party) eagerLimit() int {
	limit := min(p.traits.MaxBody, 64<<10)
	if eager := p.traits.MaxEager; eager > 0 {
		return min(limit, eager)
	}
	return limit
}

// lossTimeout makes a peer's end noticeable in time on RDMA, where only the peer
// timeout can tell of it.
func (t *trial) lossTimeout() setting {
	return func(t *trial, s *setup) {
		if t.traits().Class == provider.RDMA {
			s.PeerTimeout = min(t.deadline, defaultDeadline) / 4
		}
	}
}

func (t *trial) traits() (traits provider.Traits) {
	t.part("", func(t *trial) { traits = t.station().traits })
	t.exitIfDecided()
	return traits
}
