package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/wire"
)

// A greeting is a path's handshake. This file has the dialler's half and what is
// common; stranger.go has the acceptor's.
type greeting struct {
	handshake.Exchange
	dialled   bool
	lookup    *lookup       // whom it is for, if it only asks who is there
	rail      provider.Rail // and where
	startedAt time.Duration
	sentAt    time.Duration // of our first frame
	rtt       time.Duration
	taken     int // probes in a row, at this stage, that found our bytes taken by the far kernel
}

// A refusal is why an acceptor turns a connection down. The numbers are on the wire.
type refusal uint64

const (
	refuseVersion refusal = 1 + iota
	refuseWrongEndpoint
	refuseAuth
	refuseNoKey
	refuseEnded
	refuseClosing
	refuseLater
	refuseCrowded
)

var (
	errLater   = errors.New("it asked us to dial again")
	errVersion = violation("run the same Weft on both sides")
	errEnded   = errors.New("it has ended this conversation")
	errCrowded = fmt.Errorf("%w: it has as many peers as an endpoint may: close some there", ErrLimit)
)

func (r refusal) err(version uint64) error {
	switch r {
	case refuseVersion:
		return fmt.Errorf("%w: it speaks wire version %d and this endpoint %d", errVersion, version, wire.Version)
	case refuseWrongEndpoint:
		return fmt.Errorf("%w: another endpoint has its address", provider.ErrGone)
	case refuseAuth:
		return fmt.Errorf("%w: it refused our secret: check the address token, or WEFT_KEY on both sides", ErrAuth)
	case refuseNoKey:
		return fmt.Errorf("%w: it has no shared key: set WEFT_KEY there, or connect with its address token", ErrAuth)
	case refuseEnded:
		return errEnded
	case refuseClosing:
		return ErrPeerClosed
	case refuseLater:
		return errLater
	case refuseCrowded:
		return errCrowded
	}
	return violation(fmt.Sprintf("it refused us for unknown reason %d", r))
}

// Up implements provider.Sink.
func (t *path) Up() {
	if t.stage != dialling {
		return
	}
	e, g := t.e, t.greeting
	g.From = e.card.ID
	if p := t.peer; p != nil {
		g.To = p.card.ID
		t.route.Reached(e.now)
		t.deadline = e.now + nudgeEvery
		p.tickBy(t.deadline)
	}
	e.readClock()
	t.stage, g.sentAt = awaitingChallenge, e.now
	t.post(wire.Header{Kind: wire.Hello, A: wire.Magic, B: wire.Version}, g.Hello())
}

// onHandshake takes a handshake frame, or any frame on a path that is not yet
// established. It reports whether the frame is now to be treated as traffic.
func (t *path) onHandshake(h *wire.Header, body []byte) bool {
	var err error
	switch {
	case t.stage == closed || t.stage == awaitingHangUp || h.Kind == wire.Nudge:
	case t.stage == established && h.Kind == wire.Ready: // traffic overtook it
	case t.stage == awaitingReady && (h.Kind == wire.Ready || !h.Kind.Handshake()):
		t.peer.establish(t)
		return h.Kind != wire.Ready && t.stage == established
	case t.stage == awaitingHello && h.Kind == wire.Hello && h.A == wire.Magic:
		err = t.onHello(h, body)
	case t.stage == awaitingChallenge && h.Kind == wire.Challenge:
		err = t.onChallenge(body)
	case t.stage == awaitingProof && h.Kind == wire.Proof:
		err = t.onProof(body)
	case t.stage == awaitingWelcome && h.Kind == wire.Welcome:
		err = t.onWelcome(body)
	case (t.stage == awaitingChallenge || t.stage == awaitingWelcome) && h.Kind == wire.Refuse:
		err = refusal(h.A).err(h.B)
	case t.stage == established:
		t.peer.expel("it sent a second handshake")
	default:
		err = errNotWeft
	}
	if err != nil {
		t.Down(err)
	}
	return false
}

var errNotWeft = violation("what came is not a Weft handshake")

func (t *path) onChallenge(body []byte) error {
	e, g, p := t.e, t.greeting, t.peer
	if !g.ReadChallenge(body) {
		return errNotWeft
	}
	e.readClock()
	g.rtt = e.now - g.sentAt
	intro := e.intro(p)
	if p != nil {
		p.discountStop(t, t.stage, false)
		if t.lossless && p.sole != nil {
			return errLater
		}
		if t.lossless && p.leads() {
			p.sole = t
		}
		t.id = p.newPathID()
		intro.Path = t.id
		intro.Local = address.Rail{Provider: t.port.name, Rail: t.route.Local}
		intro.Remote = address.Rail{Provider: t.port.name, Rail: t.route.Remote}
	}
	t.stage, g.taken = awaitingWelcome, 0
	t.post(wire.Header{Kind: wire.Proof}, g.Seal(wire.Proof, t.credential(), intro))
	return nil
}

func (t *path) onWelcome(body []byte) error {
	g, p := t.greeting, t.peer
	intro, err := g.Open(wire.Welcome, t.credential(), body)
	switch {
	case errors.Is(err, handshake.ErrUnproven):
		return fmt.Errorf("%w: it could not prove that it knows the secret", ErrAuth)
	case err != nil:
		return errNotWeft
	case p == nil:
		g.lookup.found(t, intro.Card)
		return nil
	case p.theirSession > intro.Session:
		return errLater
	case p.theirSession != 0 && p.theirSession < intro.Session:
		return errEnded
	}
	p.learn(intro)
	t.post(wire.Header{Kind: wire.Ready}, nil)
	p.establish(t)
	return nil
}

// credential is what both ends of the handshake must know.
func (t *path) credential() []byte {
	switch g := t.greeting; {
	case g.Lookup():
		return []byte(t.e.config.Key)
	case g.dialled:
		return t.peer.card.Secret[:]
	}
	return t.e.card.Secret[:]
}

func (e *Endpoint) intro(p *Peer) handshake.Intro {
	intro := handshake.Intro{Card: e.card, Generation: e.generation, MaxRails: e.config.MaxRails}
	if p != nil {
		intro.Session, intro.Yours, intro.NoFloor = p.session, p.theirSession, !p.account.StartedWithFloor()
	}
	return intro
}
