package engine

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

// This file joins a connection's handshake to its conversation.

// Up implements provider.Sink.
func (c *conn) Up() {
	if c.Closed() || c.handshake == nil || c.handshake.Awaits != handshake.Start {
		return
	}
	if c.peer != nil {
		c.peer.paths.Connector.Reached(&c.Conn)
	}
	c.e.loop.ReadClock()
	c.handshake.Begin(c, c.e.loop.Now)
	if c.lookup != nil {
		c.lookup.reached.Store(true)
		c.e.loop.Due = min(c.e.loop.Due, c.e.loop.Now+schedule.Tick) // to start probing it
	}
}

// onHandshake takes a handshake frame, or any frame on a connection that is not yet
// established. It reports whether the frame is now to be treated as traffic.
func (c *conn) onHandshake(h *wire.Header, body []byte) bool {
	switch {
	case c.Closed():
		return false
	case c.Established():
		c.Heard()
		if h.Kind != wire.Keepalive && h.Kind != wire.Ready { // which traffic may overtake
			c.peer.check(errs.Violation("it sent a second handshake"))
		}
		return false
	}
	c.e.loop.ReadClock()
	complete, err := c.handshake.OnFrame(c, h, body, c.e.loop.Now)
	if err != nil {
		c.Down(err)
	} else if complete && !c.Closed() {
		c.establish(c.handshake.RTT)
	}
	return c.Established() && !h.Kind.Handshake()
}

func (c *conn) establish(rtt time.Duration) {
	p := c.peer
	c.Sealed, c.handshake = c.handshake != nil && c.handshake.Sealed, nil
	p.paths.Connector.Establish(&c.Conn, rtt)
	if p.err != nil || c.IsFlow() {
		return
	}
	if p.in.err == nil {
		p.in.openOn = c.e
	}
	if c.ring != nil {
		p.ring = c
	}
	p.connects.finishAll(nil)
	if p.cameToUs && !p.offered {
		p.offered = true
		p.paths.Connector.ShareDialling()
		c.e.arrivals.add(p)
	}
}

func (e *Endpoint) terms() handshake.Terms {
	return handshake.Terms{Node: e.host.Addr.Node, Policy: e.config.Encrypt}
}

// SealSends and SealReceives implement handshake.Conn, which calls them only if the provider can.
func (c *conn) SealSends(secret [32]byte)    { c.Driver.(provider.Sealer).SealSends(secret) }
func (c *conn) SealReceives(secret [32]byte) { c.Driver.(provider.Sealer).SealReceives(secret) }

// Introduce implements handshake.Conn.
func (c *conn) Introduce() (handshake.Intro, error) {
	intro := c.intro()
	if c.peer == nil {
		return intro, nil
	}
	route, err := c.peer.paths.Connector.Answered(&c.Conn)
	if err == nil {
		intro.Conn = c.ID
		if c.IsFlow() {
			intro.FlowOf = c.Main().ID
		}
		intro.Local, intro.Remote = address.Rail{Provider: c.Port.Name, Rail: route.Local}, address.Rail{Provider: c.Port.Name, Rail: route.Remote}
	}
	return intro, err
}

// Admit implements handshake.Conn.
func (c *conn) Admit(dialler handshake.Intro, lookup bool) (handshake.Intro, handshake.Refusal) {
	if lookup {
		return c.intro(), handshake.Admitted
	}
	if dialler.FlowOf != 0 {
		return c.admitFlow(dialler)
	}
	p, refusal := c.e.peerFor(dialler, c.Lossless)
	if p == nil {
		return handshake.Intro{}, refusal
	}
	c.e.unproven.remove(c)
	c.peer = p
	if dialler.Yours == 0 && !p.cameToUs {
		p.cameToUs = true
		c.e.drain.addClient(p)
	}
	c.learn(dialler)
	p.paths.Connector.Accept(&c.Conn, dialler.Conn, dialler.Remote.Rail, dialler.Local.Rail)
	c.FindMiddlebox(dialler.Here, dialler.There)
	return c.intro(), handshake.Admitted
}

func (c *conn) admitFlow(dialler handshake.Intro) (handshake.Intro, handshake.Refusal) {
	p := c.e.peers.live[dialler.Addr.ID]
	if p == nil || p.session != (handshake.Session{Ours: dialler.Yours, Theirs: dialler.Session}) ||
		!p.paths.AcceptFlow(&c.Conn, dialler.Conn, dialler.FlowOf) {
		return handshake.Intro{}, handshake.Retry
	}
	c.e.unproven.remove(c)
	c.peer = p
	return c.intro(), handshake.Admitted
}

// Welcomed implements handshake.Conn.
func (c *conn) Welcomed(acceptor handshake.Intro) error {
	if c.peer == nil && acceptor.Addr.ID == c.e.host.Addr.ID && c.Between(true, acceptor.Here, acceptor.There) != multirail.None {
		return errReflected
	}
	if c.peer == nil {
		c.lookup.found(c, acceptor.Addr)
		return nil
	}
	err := c.peer.session.CheckWelcome(acceptor)
	if err == nil {
		c.learn(acceptor)
		c.FindMiddlebox(acceptor.Here, acceptor.There)
	}
	return err
}

func (c *conn) intro() handshake.Intro {
	host := &c.e.host
	intro := handshake.Intro{Addr: host.Addr, Generation: host.Generation, MaxRails: host.MaxRails}
	intro.Here, intro.There = c.Addrs()
	if p := c.peer; p != nil {
		intro.Session, intro.Yours, intro.NoFloor = p.session.Ours, p.session.Theirs, !p.in.credit.StartedWithFloor()
	}
	return intro
}

func (c *conn) learn(theirs handshake.Intro) {
	p := c.peer
	if p.session.Theirs == 0 {
		p.out.credit = credit.NewSender(!theirs.NoFloor)
	}
	p.session.Theirs = theirs.Session
	p.paths.Connector.Learn(theirs.Addr, theirs.Generation, theirs.MaxRails)
}

// peerFor finds or makes the conversation that a proven connection belongs to.
func (e *Endpoint) peerFor(dialler handshake.Intro, lossless bool) (*Peer, handshake.Refusal) {
	var session handshake.Session
	p := e.peers.live[dialler.Addr.ID]
	if p != nil {
		session = p.session
	}
	switch ended := e.peers.over.Refusal(dialler); {
	case ended != handshake.Admitted:
		return nil, ended
	case session.IsStale(dialler):
		return nil, handshake.SessionEnded
	case p != nil && p.paths.Connector.HasLossless() && (lossless || session.SupersededBy(dialler)):
		// Either the dials crossed and ours has won, or the old conversation's last
		// frames are still to be read.
		return nil, handshake.Retry
	case session.SupersededBy(dialler):
		p.end(errs.Lost(errors.New("it has started afresh")))
	case p != nil && (!e.drain.begun || p.paths.Connector.Started()):
		return p, handshake.Admitted
	}
	switch {
	case e.closing || e.drain.begun:
		return nil, handshake.Closing
	case len(e.peers.list) >= maxPeers:
		return nil, handshake.TooManyPeers
	}
	return e.newPeer(dialler.Addr), handshake.Admitted
}
