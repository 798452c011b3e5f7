// Package handshake takes a new connection to a proven peer. Both ends show that they
// know a credential, which is the acceptor's secret or a shared key, without sending it.
//
//	dialler   Hello      both ids, a nonce
//	acceptor  Challenge  a nonce
//	dialler   Proof      its Intro, sealed
//	acceptor  Welcome    its Intro, sealed
//	dialler   Ready      or any traffic, which may overtake it
//
// Each seal is AES-GCM under a key drawn from the credential, the direction and
// both nonces, so opening one is the proof. The dialler goes first, which gives
// an intruder nothing to guess a shared key against.
package handshake

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

var errNotWeft = errs.Violation("what came is not a Weft handshake")

// A Conn is what a Handshake needs of its connection and its endpoint.
type Conn interface {
	// Post sends a frame.
	Post(wire.Header, []byte)

	// Introduce returns what the dialler says of itself, once the acceptor has answered.
	Introduce() (Intro, error)

	// Admit takes a proven dialler, and returns what the acceptor says of itself.
	Admit(dialler Intro, lookup bool) (Intro, Refusal)

	// Welcomed takes a proven acceptor.
	Welcomed(acceptor Intro) error
}

// A Stage is the frame that a Handshake waits for.
type Stage = wire.Kind

// Two stages wait for no frame.
const (
	Start Stage = 255 // a dialler that waits for its connection
	Over  Stage = 0   // an acceptor that has had the last word, and waits for the hang-up
)

// A Handshake is one end of the exchange.
type Handshake struct {
	Exchange
	Awaits     Stage
	Credential []byte
	RTT        time.Duration

	sharedKey []byte // an acceptor's, for lookups
	sentAt    time.Duration
	log       *slog.Logger
}

// Dial prepares to call a known endpoint. The call starts with Begin.
func Dial(from provider.ID, to address.Address) *Handshake {
	return &Handshake{Exchange: Exchange{From: from, To: to.ID}, Credential: to.Secret[:], Awaits: Start}
}

// Lookup prepares to ask who is at a host and port.
func Lookup(from provider.ID, sharedKey string) *Handshake {
	return &Handshake{Exchange: Exchange{From: from}, Credential: []byte(sharedKey), Awaits: Start}
}

// Accept prepares to answer a call. An empty key refuses lookups.
func Accept(self address.Address, sharedKey string, log *slog.Logger) *Handshake {
	return &Handshake{Exchange: Exchange{To: self.ID}, Credential: self.Secret[:], sharedKey: []byte(sharedKey), Awaits: wire.Hello, log: log}
}

// Begin sends the dialler's first frame.
func (s *Handshake) Begin(c Conn, now time.Duration) {
	s.Awaits, s.sentAt = wire.Challenge, now
	c.Post(wire.Header{Kind: wire.Hello, A: wire.Magic, B: wire.Version}, s.Hello())
}

// OnFrame takes any frame, and reports whether the handshake is now complete. After an
// error the connection must be closed.
func (s *Handshake) OnFrame(c Conn, h *wire.Header, body []byte, now time.Duration) (complete bool, err error) {
	switch {
	case s.Awaits == Over || h.Kind == wire.Keepalive:
		return false, nil
	case s.Awaits == wire.Ready && (h.Kind == wire.Ready || !h.Kind.Handshake()):
		return true, nil
	case h.Kind == wire.Refuse && (s.Awaits == wire.Challenge || s.Awaits == wire.Welcome):
		return false, Refusal(h.A).Err(h.B)
	case h.Kind != s.Awaits || s.Awaits == Start:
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
	self := s.To
	switch {
	case h.A != wire.Magic:
		return errNotWeft
	case h.B != wire.Version:
		s.log.Warn("refused a connection with another wire version", "theirs", h.B, "ours", wire.Version)
		s.refuse(c, WrongVersion)
	case !s.ReadHello(body) || s.From == provider.ID{}:
		return errNotWeft
	case s.IsLookup() && len(s.sharedKey) == 0:
		s.refuse(c, NoKey)
	case !s.IsLookup() && (s.To != self || s.From == self):
		s.refuse(c, WrongEndpoint)
	default:
		if s.IsLookup() {
			s.Credential = s.sharedKey
		}
		s.Awaits, s.sentAt = wire.Proof, now
		c.Post(wire.Header{Kind: wire.Challenge}, s.Challenge())
	}
	return nil
}

func (s *Handshake) onChallenge(c Conn, body []byte) error {
	if !s.ReadChallenge(body) {
		return errNotWeft
	}
	ours, err := c.Introduce()
	if err == nil {
		s.Awaits = wire.Welcome
		c.Post(wire.Header{Kind: wire.Proof}, s.Seal(wire.Proof, s.Credential, ours))
	}
	return err
}

func (s *Handshake) onProof(c Conn, body []byte) error {
	theirs, err := s.Open(wire.Proof, s.Credential, body)
	switch {
	case errors.Is(err, errUnproven):
		s.log.Warn("refused a connection with a wrong secret or key")
		s.refuse(c, WrongSecret)
		return nil
	case err != nil || !s.IsLookup() && (theirs.Session == 0 || theirs.Conn == 0):
		return errNotWeft
	}
	ours, refusal := c.Admit(theirs, s.IsLookup())
	if refusal != Admitted {
		s.refuse(c, refusal)
		return nil
	}
	s.Awaits = wire.Ready
	if s.IsLookup() {
		s.Awaits = Over
	}
	c.Post(wire.Header{Kind: wire.Welcome}, s.Seal(wire.Welcome, s.Credential, ours))
	return nil
}

func (s *Handshake) onWelcome(c Conn, body []byte) error {
	theirs, err := s.Open(wire.Welcome, s.Credential, body)
	switch {
	case errors.Is(err, errUnproven):
		return fmt.Errorf("%w: it could not prove that it knows the secret", errs.ErrAuth)
	case err != nil:
		return errNotWeft
	}
	err = c.Welcomed(theirs)
	if err == nil && !s.IsLookup() {
		c.Post(wire.Header{Kind: wire.Ready}, nil)
	}
	return err
}

// refuse says why not. The dialler hangs up, so that the reason is sure to arrive.
func (s *Handshake) refuse(c Conn, reason Refusal) {
	s.Awaits = Over
	c.Post(reason.Header(), nil)
}
