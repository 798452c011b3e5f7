package fabrictest

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
)

// Promise 6: nothing a peer does crashes this process. Promise 8: only the
// invited get in.
var guardRules = []rule{
	{"guard/wrong-secret", "A wrong secret gives ErrAuth, and delivers nothing.", checkWrongSecret},
	{"guard/secret-unseen", "The secret is in no frame, log, error or name.", checkSecretUnseen},
	{"guard/strangers", "Strangers that send junk or nothing are dropped, and disturb no peer.", checkStrangers},
}

func (t *trial) card(p *party) address.Card {
	target, err := address.Parse(p.Addr().Token())
	t.ok(err, "parsing a token")
	return target.Card
}

// misaddress returns p's address with one bit of its secret wrong.
func (t *trial) misaddress(p *party) fabric.Addr {
	card := t.card(p)
	card.Secret[0] ^= 1
	return t.parseAddr(card.Token())
}

func checkWrongSecret(t *trial) {
	a, b := t.pair()
	intruder := t.open()
	_, err := intruder.Connect(t.ctx, t.misaddress(b))
	t.is(err, fabric.ErrAuth, "Connect")

	lazy, err := intruder.Peer(t.misaddress(b))
	t.ok(err, "Peer")
	lazy.PostSend(1, payload(1, small))
	lazy.awaitEnd("the lazy peer to end")
	t.is(lazy.Err(), fabric.ErrAuth, "Err")
	t.roundTrip(a, b)
	b.holdsNothing()

	// The refusals are not held against it, and were not accepted.
	callee, caller := t.introduce(intruder, b)
	t.deliver(intruder.with(callee), b.with(caller), 2, small)
}

func tapped(_ *trial, s *setup) { s.Tapped = true }

// A wiretap logs every frame that reaches a Conn which it accepted.
type wiretap struct {
	provider.Provider
	frames *logBook
}

func (w wiretap) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	return w.Provider.Open(tappedHost{host, w.frames}, options)
}

type tappedHost struct {
	provider.Host
	frames *logBook
}

func (h tappedHost) Accept(conn provider.Conn) provider.Sink {
	return tappedSink{h.Host.Accept(conn), h.frames}
}

type tappedSink struct {
	provider.Sink
	frames *logBook
}

func (s tappedSink) Frame(head *provider.Head, body []byte) {
	_, _ = s.frames.Write(slices.Concat(head[:], body)) // it never fails
	s.Sink.Frame(head, body)
}

func checkSecretUnseen(t *trial) {
	a, b := t.pair(tapped)
	t.roundTrip(a, b)
	intruder := t.open()
	_, refusal := intruder.Connect(t.ctx, t.misaddress(b))
	t.ok(b.Close(), "Close")
	a.peer.awaitEnd("Done")
	seen := readWiretap.on(b.handle, none{})
	t.require(len(seen) > 0, "the wiretap saw no frame")
	seen = append(seen, fmt.Sprintf("%v %+v %s %v %v %+v", b.Addr(), b.Addr(), a.peer.here(), refusal, a.peer.Err(), a.peer.Paths()))
	logs := slices.Concat(a.log(), b.log(), intruder.log())

	secret := t.card(b).Secret
	_, token, _ := strings.Cut(b.Addr().Token(), ":")
	const secretInToken = 44 // where base64 has reached the second byte of the secret
	for _, form := range []string{
		string(secret[1:]), hex.EncodeToString(secret[1:]), base64.RawURLEncoding.EncodeToString(secret[:15]),
		strings.Trim(fmt.Sprintf("%d", secret[1:]), "[]"), token[secretInToken:][:20],
	} {
		t.require(seen.count(form) == 0, "a frame, an error or a name shows the secret")
		t.require(logs.count(form) == 0, "a log shows the secret")
	}
}

// knock connects a bare port to an endpoint, and ignores whatever it is told.
func (s *station) knock(p *party) *end {
	e := s.dial(s.routeTo(p.place, p.rails))
	s.t.ok(e.down, "a stranger's dial")
	e.rawFrame = func(*provider.Head, []byte) {}
	s.t.drive("a stranger's dial", func() bool { return e.up || e.down != nil }, s)
	return e
}

func checkStrangers(t *trial) {
	a, b := t.pair()
	stranger, err := t.near().tryStation(t.card(b).Node, nil)
	t.ok(err, "Open")
	stranger.knock(b) // and say nothing
	stranger.knock(b).close()
	for kind := range 32 {
		e := stranger.knock(b)
		// Wherever the head keeps a frame's kind, half of these have a real one there.
		head := provider.Head(payload(kind, provider.HeadSize))
		if kind%2 == 0 {
			head = provider.Head(bytes.Repeat([]byte{byte(kind / 2)}, provider.HeadSize))
		}
		e.conn.Send(&head, payload(kind, kind*kind))
		scribble(head[:]) // in case that one happened to be harmless
		e.conn.Send(&head, nil)
		e.conn.Flush()
		t.deliver(a, b, kind, small)
		t.drive("a sender of junk to be dropped", func() bool { return e.down != nil }, stranger)
	}

	c := t.open()
	callee, caller := t.introduce(c, b)
	t.deliver(c.with(callee), b.with(caller), 1, large)
	t.deliver(a, b, 2, large)
	b.holdsNothing()

	silent := stranger.knock(t.openFar(peerTimeout(100 * time.Millisecond)))
	t.drive("a silent stranger to be dropped", func() bool { return silent.down != nil }, stranger)
}
