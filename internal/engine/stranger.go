package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/wire"
)

// greetStranger makes room by dropping the oldest, so idle ones cannot lock the invited out.
func (e *Endpoint) greetStranger(pt *port, conn provider.Conn) *path {
	if len(e.strangers) >= maxStrangers {
		e.strangers[0].dismiss(fmt.Errorf("%d newer connections are in their handshakes", maxStrangers))
	}
	t := pt.newPath(awaitingHello)
	t.attach(conn)
	e.addStranger(t)
	if e.closing && len(e.peerList) == 0 {
		t.close()
	}
	return t
}

func (e *Endpoint) addStranger(t *path) {
	t.deadline = e.now + e.config.PeerTimeout
	e.strangers = append(e.strangers, t)
	e.due = min(e.due, t.deadline)
}

func (e *Endpoint) expireStrangers() {
	for len(e.strangers) > 0 {
		t := e.strangers[0]
		if e.now < t.deadline {
			e.due = min(e.due, t.deadline)
			return
		}
		t.dismiss(fmt.Errorf("no handshake within %v", e.config.PeerTimeout))
	}
}

// dismiss drops a slow stranger. It may only be stopped, and must not take the hang-up for our exit.
func (t *path) dismiss(reason error) {
	if t.stage == awaitingHello || t.stage == awaitingProof {
		t.post(wire.Header{Kind: wire.Refuse, A: uint64(refuseLater), B: wire.Version}, nil)
	}
	t.Down(reason)
}

func (t *path) strangerLeft(was stage, err error) {
	switch {
	case t.greeting.lookup != nil:
		t.greeting.lookup.failed(err)
	case errors.Is(err, ErrProtocol):
		t.port.log.Warn("dropped a stranger's connection", "reason", err)
	case was != awaitingHangUp:
		t.port.log.Debug("dropped a stranger's connection", "reason", err)
	}
}

// refuse says why not. The dialler hangs up, so that the reason is sure to arrive.
func (t *path) refuse(reason refusal) error {
	t.stage = awaitingHangUp
	t.post(wire.Header{Kind: wire.Refuse, A: uint64(reason), B: wire.Version}, nil)
	return nil
}

func (t *path) onHello(h *wire.Header, body []byte) error {
	e, g := t.e, t.greeting
	switch {
	case h.B != wire.Version:
		t.port.log.Warn("refused a connection with another wire version", "theirs", h.B, "ours", wire.Version)
		return t.refuse(refuseVersion)
	case !g.ReadHello(body) || g.From == provider.ID{}:
		return errNotWeft
	case g.Lookup() && e.config.Key == "":
		return t.refuse(refuseNoKey)
	case !g.Lookup() && (g.To != e.card.ID || g.From == e.card.ID):
		return t.refuse(refuseWrongEndpoint)
	}
	e.readClock()
	t.stage, g.sentAt = awaitingProof, e.now
	t.post(wire.Header{Kind: wire.Challenge}, g.Challenge())
	return nil
}

func (t *path) onProof(body []byte) error {
	e, g := t.e, t.greeting
	e.readClock()
	g.rtt = e.now - g.sentAt
	intro, err := g.Open(wire.Proof, t.credential(), body)
	switch {
	case errors.Is(err, handshake.ErrUnproven):
		t.port.log.Warn("refused a connection with a wrong secret or key")
		return t.refuse(refuseAuth)
	case err != nil || !g.Lookup() && (intro.Session == 0 || intro.Path == 0):
		return errNotWeft
	case g.Lookup():
		t.stage = awaitingHangUp
		t.post(wire.Header{Kind: wire.Welcome}, g.Seal(wire.Welcome, t.credential(), e.intro(nil)))
		return nil
	}
	p, reason := e.peerFor(intro, t.lossless)
	if p == nil {
		return t.refuse(reason)
	}
	e.strangers = without(e.strangers, t)
	t.peer, t.id, t.stage = p, intro.Path, awaitingReady
	p.cameToUs = p.cameToUs || intro.Yours == 0
	p.greetings = append(p.greetings, t)
	if t.lossless {
		p.sole = t
	}
	p.learn(intro)
	p.begin()
	t.deadline = e.now + nudgeEvery
	p.tickBy(t.deadline)

	// What it dialled may be a well-known address, which is none of our rails.
	local := intro.Remote.Rail
	if i := slices.IndexFunc(t.port.rails, func(r provider.Rail) bool { return r.Addr == local.Addr }); i >= 0 {
		local = t.port.rails[i]
	}
	t.route = p.plan.Route(t.port.name, t.port.traits, local, intro.Local.Rail)
	t.post(wire.Header{Kind: wire.Welcome}, g.Seal(wire.Welcome, t.credential(), e.intro(p)))
	return nil
}

// peerFor finds or makes the conversation that a proven connection belongs to.
func (e *Endpoint) peerFor(intro handshake.Intro, lossless bool) (*Peer, refusal) {
	p := e.peers[intro.Card.ID]
	switch {
	case intro.Yours != 0 && (p == nil || p.session != intro.Yours), p != nil && intro.Session < p.theirSession:
		return nil, refuseEnded
	case p != nil && p.sole != nil && (lossless || intro.Session > p.theirSession && p.theirSession != 0):
		// Either the dials crossed and ours has won, or the old conversation's last
		// frames are still to be read.
		return nil, refuseLater
	case p != nil && p.theirSession != 0 && intro.Session > p.theirSession:
		p.end(fmt.Errorf("%w: it has started afresh", ErrPeerLost))
		p = nil
	}
	switch {
	case p != nil:
		return p, 0
	case e.closing:
		return nil, refuseClosing
	case len(e.peers) >= maxPeers:
		return nil, refuseCrowded
	}
	return e.newPeer(intro.Card), 0
}
