// Package handshake takes a new connection to a proven peer, and its keys. Both ends show that
// they know a credential, which is the acceptor's secret or a shared key, without sending it.
//
//	dialler   Hello      both ids; Noise's first message
//	acceptor  Challenge  Noise's second, with its Terms
//	dialler   Proof      its Terms and Intro
//	acceptor  Welcome    a Refusal, or its Intro
//	dialler   Ready      or any traffic, which may overtake it
//
// Proof and Welcome are Noise transport messages, so only the Proof shows that a Hello was no
// replay. If the Terms say so, all that follows them is sealed. The dialler goes first, which
// gives an intruder nothing to guess a shared key against.
package handshake

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/flynn/noise"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

var (
	errNotWeft = errs.Violation("what came is not a Weft handshake")
	errAltered = fmt.Errorf("%w: the handshake failed its check", provider.ErrAltered)
)

// A Conn is what a Handshake needs of its connection and its endpoint.
type Conn interface {
	provider.Sealer

	// Post sends a frame.
	Post(wire.Header, []byte)

	// Credentials lists those that a dialler may prove. With more, the list may yet grow, and
	// Resume follows when it has.
	Credentials(dialler provider.ID, lookup bool) (list [][]byte, more bool)

	// Refused tells of a dialler that was turned down, and its wire version.
	Refused(reason Refusal, version uint64)

	// Introduce returns what the dialler says of itself, once the acceptor has answered.
	Introduce() (Intro, error)

	// Admit takes a proven dialler, and returns what the acceptor says of itself.
	Admit(dialler Intro, lookup bool) (Intro, Refusal)

	// Welcomed takes a proven acceptor.
	Welcomed(acceptor Intro) error
}

// A Stage is the frame that a Handshake waits for.
type Stage = wire.Kind

// These stages wait for no frame.
const (
	Start Stage = 255 // a dialler that waits for its connection
	Held  Stage = 254 // an acceptor that waits for Resume
	Over  Stage = 0   // an acceptor that has had the last word, and waits for the hang-up
)

// A Handshake is one end of the exchange.
type Handshake struct {
	Awaits Stage
	Terms  Terms // ours; CanSeal may be set until the first frame
	Sealed bool
	RTT    time.Duration

	// InMemory says that the connection is shared memory. It may be set until the first frame.
	InMemory bool

	// NoLookups makes an acceptor answer only those who know its id. It may be set until the first frame.
	NoLookups bool

	// to is zero when the dialler knows only a host and port, and wants to learn
	// who is there. The credential is then the shared key.
	from, to provider.ID

	allowed       bool   // by both ends' Terms
	credential    []byte // the dialler's
	hello         []byte // its body
	noise         *noise.HandshakeState
	send, receive *noise.CipherState
	sentAt        time.Duration
}

// Dial prepares to call an endpoint or, with a zero id, to ask who is at a host and port. The
// call starts with Begin.
func Dial(from, to provider.ID, credential []byte, terms Terms) *Handshake {
	return &Handshake{Awaits: Start, Terms: terms, from: from, to: to, credential: bytes.Clone(credential)}
}

// Accept prepares to answer a call.
func Accept(self provider.ID, terms Terms) *Handshake {
	return &Handshake{Awaits: wire.Hello, Terms: terms, to: self}
}

func (s *Handshake) isLookup() bool { return s.to == provider.ID{} }

// Begin sends the dialler's first frame.
func (s *Handshake) Begin(c Conn, now time.Duration) {
	s.Awaits, s.sentAt, s.noise = wire.Challenge, now, s.newNoise(true, s.credential)
	s.hello, _, _, _ = s.noise.WriteMessage(slices.Concat(s.from[:], s.to[:]), nil) // it has no input to fail on
	c.Post(wire.Header{Kind: wire.Hello, A: wire.Magic, B: wire.Version}, s.hello)
}

// OnFrame takes any frame, and reports whether the handshake is now complete. After an
// error the connection must be closed.
func (s *Handshake) OnFrame(c Conn, h *wire.Header, body []byte, now time.Duration) (complete bool, err error) {
	switch {
	case s.Awaits == Over || h.Kind == wire.Keepalive && len(body) == 0:
		return false, nil
	case s.Awaits == wire.Ready && (h.Kind == wire.Ready || !h.Kind.Handshake()):
		return true, nil
	case h.Kind == wire.Refuse && (s.Awaits == wire.Challenge || s.Awaits == wire.Welcome):
		return false, s.onRefuse(h, body)
	case h.Kind != s.Awaits || s.Awaits == Start || s.Awaits == Held:
		return false, errNotWeft
	case h.Kind == wire.Hello:
		return false, s.onHello(c, h, body, now)
	case h.Kind == wire.Welcome:
		err = s.onWelcome(c, body)
		return err == nil, err
	}
	s.RTT = now - s.sentAt
	if h.Kind == wire.Challenge {
		return false, s.onChallenge(c, body)
	}
	return false, s.onProof(c, body)
}

func (s *Handshake) onHello(c Conn, h *wire.Header, body []byte, now time.Duration) error {
	const helloSize = 16 + 16 + 32 + 16
	switch {
	case h.A != wire.Magic:
		return errNotWeft
	case h.B != wire.Version:
		c.Refused(WrongVersion, h.B)
		s.Awaits = Over
		c.Post(WrongVersion.Header(), nil)
		return nil
	case len(body) != helloSize || provider.ID(body) == provider.ID{}:
		return errNotWeft
	}
	self := s.to
	s.hello, s.from, s.to = bytes.Clone(body), provider.ID(body), provider.ID(body[16:])
	if s.isLookup() && s.NoLookups || !s.isLookup() && (s.to != self || s.from == self) {
		s.refuse(c, WrongEndpoint)
		return nil
	}
	return s.Resume(c, now)
}

// Resume answers the Hello, if its credential is known.
func (s *Handshake) Resume(c Conn, now time.Duration) (err error) {
	credentials, more := c.Credentials(s.from, s.isLookup())
	for _, credential := range credentials {
		state := s.newNoise(false, credential)
		if _, _, _, err := state.ReadMessage(nil, s.hello[32:]); err != nil {
			continue
		}
		var challenge []byte
		challenge, s.receive, s.send, err = state.WriteMessage(nil, s.Terms.append(nil))
		if err != nil {
			return errNotWeft // its public key is not one
		}
		s.Awaits, s.sentAt = wire.Proof, now
		c.Post(wire.Header{Kind: wire.Challenge}, challenge)
		return nil
	}
	switch {
	case more:
		s.Awaits = Held
	case len(credentials) == 0:
		s.refuse(c, NoKey)
	default:
		s.refuse(c, WrongSecret)
	}
	return nil
}

// refuse says why a Hello is not answered. The dialler hangs up, so that the reason is sure to arrive.
func (s *Handshake) refuse(c Conn, reason Refusal) {
	c.Refused(reason, wire.Version)
	s.Awaits = Over
	c.Post(reason.Header(), s.echo(reason))
}

// echo shows which Hello a refusal is of. It proves nothing, as the two ends share no key, but it
// keeps one that was damaged on the way from passing for a wrong secret.
func (s *Handshake) echo(reason Refusal) []byte {
	sum := sha256.Sum256(append([]byte{byte(reason)}, s.hello...))
	return sum[:]
}

func (s *Handshake) onRefuse(h *wire.Header, body []byte) error {
	reason := Refusal(h.A)
	switch {
	case reason == Retry:
	case s.Awaits != wire.Challenge:
		return errAltered
	case reason == WrongVersion && h.B != wire.Version && len(body) == 0:
	case reason < WrongEndpoint || reason > NoKey || !bytes.Equal(body, s.echo(reason)):
		return errAltered
	}
	return reason.Err(h.B)
}

func (s *Handshake) onChallenge(c Conn, body []byte) (err error) {
	body, s.send, s.receive, err = s.noise.ReadMessage(nil, body)
	if err != nil {
		return errAltered
	}
	s.noise = nil
	r := wire.NewReader(body)
	theirs := readTerms(&r)
	if !r.Done() {
		return errNotWeft
	}
	ours, err := c.Introduce()
	if err != nil {
		return err
	}
	s.agree(theirs, ours.Local.Scope)
	s.Awaits = wire.Welcome
	s.postLast(c, wire.Proof, ours.append(s.Terms.append(nil)))
	return nil
}

// agree decides on sealing. A lookup ends with its handshake, so has nothing to seal.
func (s *Handshake) agree(theirs Terms, scope provider.Scope) {
	s.allowed = true
	if !s.isLookup() {
		s.Sealed, s.allowed = agree(s.Terms, theirs, scope)
	}
}

// postLast sends the last frame that this end does not seal as a record.
func (s *Handshake) postLast(c Conn, kind wire.Kind, plain []byte) {
	body, _ := s.send.Encrypt(nil, nil, plain) // it fails only after 2⁶⁴ messages
	c.Post(wire.Header{Kind: kind}, body)
	if s.Sealed {
		c.SealSends(recordSecret(s.send))
	}
}

func (s *Handshake) onProof(c Conn, body []byte) error {
	body, err := s.receive.Decrypt(nil, nil, body)
	if err != nil {
		return errAltered
	}
	r := wire.NewReader(body)
	terms, theirs := readTerms(&r), readIntro(&r)
	if !r.Done() || !theirs.isOf(s.from) || !s.isLookup() && (theirs.Session == 0 || theirs.Conn == 0) {
		return errNotWeft
	}
	s.agree(terms, theirs.Local.Scope)
	if s.Sealed {
		c.SealReceives(recordSecret(s.receive))
	}
	ours, refusal := Intro{}, Unsealable
	if s.allowed {
		ours, refusal = c.Admit(theirs, s.isLookup())
	} else {
		c.Refused(refusal, wire.Version)
	}
	s.Awaits = Over
	if refusal == Admitted && !s.isLookup() {
		s.Awaits = wire.Ready
	}
	s.postLast(c, wire.Welcome, ours.append([]byte{byte(refusal)}))
	return nil
}

func (s *Handshake) onWelcome(c Conn, body []byte) error {
	body, err := s.receive.Decrypt(nil, nil, body)
	if err != nil {
		return errAltered
	}
	r := wire.NewReader(body)
	refusal, theirs := Refusal(r.Byte()), readIntro(&r)
	switch {
	case !r.Done():
		return errNotWeft
	case refusal != Admitted:
		return refusal.Err(wire.Version)
	case !s.allowed:
		return Unsealable.Err(wire.Version)
	case !theirs.isOf(cmp.Or(s.to, theirs.Addr.ID)):
		return errNotWeft
	}
	if s.Sealed {
		c.SealReceives(recordSecret(s.receive))
	}
	err = c.Welcomed(theirs)
	if err == nil && !s.isLookup() {
		c.Post(wire.Header{Kind: wire.Ready}, nil)
	}
	return err
}
