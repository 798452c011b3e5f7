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

// Promise 6: nothing a peer does crashes this process. Promise 8: only
// those with the secret can connect.
var authRules = []rule{
	{"guard/wrong-secret", "A wrong secret gives ErrAuth, and delivers nothing.", onPair(checkWrongSecret)},
	{"guard/secret-unseen", "The secret is in no frame, log, error or name.", onPair(checkSecretUnseen, recordFrames)},
	{"guard/strangers", "Strangers that send junk or nothing are dropped, and disturb no peer.", onPair(checkUnauthenticated)},
}

func (t *testCase) decodeAddr(p *endpoint) address.Address {
	target, err := address.Parse(p.Addr().Token())
	t.ok(err, "parsing a token")
	return target.Address
}

// withWrongSecret returns p's address with one bit of its secret wrong.
func (t *testCase) withWrongSecret(p *endpoint) fabric.Addr {
	addr := t.decodeAddr(p)
	addr.Secret[0] ^= 1
	return t.parseAddr(addr.Token())
}

func checkWrongSecret(t *testCase, a, b *endpoint) {
	unauthorized := t.open()
	t.is(errOf(unauthorized.Connect(t.ctx, t.withWrongSecret(b))), fabric.ErrAuth, "Connect")

	lazy, err := unauthorized.Peer(t.withWrongSecret(b))
	t.ok(err, "Peer")
	unauthorized.PostSend(lazy, 1, payload(1, small))
	lazy.awaitEnd("the lazy peer to end")
	t.is(lazy.Err(), fabric.ErrAuth, "Err")
	t.requireAllReceived(a, b)

	// It can still connect with the right secret, and Accept skips the refused attempts.
	t.deliver(unauthorized, unauthorized.connectTo(b), 2, small)
}

func recordFrames(_ *testCase, c *endpointConfig) { c.RecordFrames = true }

// A recordingHost logs every frame that reaches a Conn which it accepted.
type recordingHost struct {
	provider.Host
	frames *logBuffer
}

func (h recordingHost) Accept(conn provider.Conn) provider.Sink {
	return recordingSink{h.Host.Accept(conn), h.frames}
}

type recordingSink struct {
	provider.Sink
	frames *logBuffer
}

func (s recordingSink) Frame(head *provider.Head, body []byte) {
	_, _ = s.frames.Write(slices.Concat(head[:], body)) // it never fails
	s.Sink.Frame(head, body)
}

func checkSecretUnseen(t *testCase, a, b *endpoint) {
	t.roundTrip(a, b)
	unauthorized := t.open()
	_, refusal := unauthorized.Connect(t.ctx, t.withWrongSecret(b))
	t.ok(b.Close(), "Close")
	a.peer.awaitEnd("Done")
	seen := readFrames(b.handle)
	t.require(len(seen) > 0, "the recorder saw no frame")
	seen += fmt.Sprintf("%v %+v %s %v %v %+v", b.Addr(), b.Addr(), a.peer.local(), refusal, a.peer.Err(), a.peer.Paths())
	logs := readLog(a.handle) + readLog(b.handle) + readLog(unauthorized.handle)

	secret := t.decodeAddr(b).Secret
	_, token, _ := strings.Cut(b.Addr().Token(), ":")
	const secretInToken = 44 // where base64 has reached the second byte of the secret
	for _, form := range []string{
		string(secret[1:]), hex.EncodeToString(secret[1:]), base64.RawURLEncoding.EncodeToString(secret[:15]),
		strings.Trim(fmt.Sprintf("%d", secret[1:]), "[]"), token[secretInToken:][:20],
	} {
		t.require(!strings.Contains(seen, form), "a frame, an error or a name shows the secret")
		t.require(!strings.Contains(logs, form), "a log shows the secret")
	}
}

// dialEndpoint connects a bare port to an endpoint, and ignores the frames that it receives.
func (p *port) dialEndpoint(target *endpoint) *conn {
	c := p.dial(p.routeTo(target.process, target.rails))
	p.t.ok(c.state().Down, "a raw port's dial")
	sink := c.local()
	sink.rawFrame = func(*provider.Head, []byte) {}
	p.t.drive("a raw port's dial", func() bool { return sink.up || sink.down != nil }, p)
	return c
}

func checkUnauthenticated(t *testCase, a, b *endpoint) {
	rawPort, err := t.near().tryOpenPort(t.decodeAddr(b).Node, nil)
	t.ok(err, "Open")
	rawPort.dialEndpoint(b) // and send nothing
	rawPort.dialEndpoint(b).close()
	for kind := range 32 {
		e := rawPort.dialEndpoint(b)
		// Wherever the head keeps a frame's kind, half of these have a real one there.
		head := provider.Head(payload(kind, provider.HeadSize))
		if kind%2 == 0 {
			head = provider.Head(bytes.Repeat([]byte{byte(kind / 2)}, provider.HeadSize))
		}
		e.local().conn.Send(&head, payload(kind, kind*kind))
		scribble(head[:]) // in case that one happened to be harmless
		e.local().conn.Send(&head, nil)
		e.flush()
		t.deliver(a, b, kind, small)
		t.drive("a sender of junk to be dropped", func() bool { return e.state().Down != nil }, rawPort)
	}

	c := t.open()
	t.deliver(c, c.connectTo(b), 1, large)
	t.deliver(a, b, 2, large)
	b.requireNoMessage()

	silent := rawPort.dialEndpoint(t.openFar(peerTimeout(100 * time.Millisecond)))
	t.drive("a silent dialler to be dropped", func() bool { return silent.state().Down != nil }, rawPort)
}
