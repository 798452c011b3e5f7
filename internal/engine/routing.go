package engine

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

// dialTimeout allows TCP one retransmission. A new dial then does better than
// the kernel's own back-off would.
const dialTimeout = 1500 * time.Millisecond

var errRailGone = errors.New("its link or address went down")

// A router finds and keeps up a peer's paths.
type router struct {
	card       address.Card
	generation uint64 // of card.Rails
	plan       multirail.Plan
	pathIDs    uint16

	started   bool
	startedAt time.Duration // or when its host last held a connection for it
	connected bool          // some path has been established
	connects  opQueue
	cameToUs  bool // it connected to us of its own accord
	arrived   bool // and has been offered to Accept

	// One side dials every rail. The other dials only when it has no path left.
	dials  bool
	dialAt time.Duration

	greetings []*path
	paths     []*path // the established ones
	sole      *path   // the lossless one, from when it is committed to

	selection
	watch
}

// leads reports whether this side settles ties: which of two crossing lossless
// dials wins, and which path is redundant.
func (p *Peer) leads() bool { return bytes.Compare(p.e.card.ID[:], p.card.ID[:]) < 0 }

// newPathID returns an id that the other side would not choose.
func (p *Peer) newPathID() uint16 {
	for {
		p.pathIDs++
		id := p.pathIDs << 1
		if p.leads() {
			id++
		}
		if id != 0 && p.pathByID(id) == nil {
			return id
		}
	}
}

func (p *Peer) pathByID(id uint16) *path {
	for _, t := range p.paths {
		if t.id == id {
			return t
		}
	}
	return nil
}

// start connects, unless that has begun.
func (p *Peer) start() {
	if p.started || p.err != nil {
		return
	}
	p.dials = true
	p.begin()
	if p.card.ID == p.e.card.ID {
		p.connectSelf()
		return
	}
	p.replan()
	p.dial()
	p.giveUpIfHopeless()
}

func (p *Peer) begin() {
	if !p.started {
		p.started, p.startedAt = true, p.e.now
		p.tickBy(p.e.now + p.e.config.PeerTimeout)
	}
}

// learn takes in what the peer said of itself in a handshake.
func (p *Peer) learn(intro handshake.Intro) {
	if p.theirSession == 0 {
		p.wallet = credit.NewWallet(!intro.NoFloor)
	}
	p.theirSession, p.theirMaxRails = intro.Session, intro.MaxRails
	if !p.started {
		p.replan() // so that the plan knows of the rails in the token too
	}
	if intro.Generation > p.generation {
		p.card, p.generation = intro.Card, intro.Generation
		p.replan()
	}
}

func (p *Peer) replan() {
	media := make([]multirail.Medium, len(p.e.ports))
	for i, pt := range p.e.ports {
		media[i] = multirail.Medium{Provider: pt.name, Traits: pt.traits, Local: pt.rails, Remote: railsOf(pt.name, p.card.Rails)}
	}
	p.plan.Update(media, p.card.Node == p.e.card.Node)
	p.dialSoon()
}

// dialSoon has the plan looked at outside any provider's callback.
func (p *Peer) dialSoon() {
	p.dialAt = p.e.now
	p.tickBy(p.e.now)
	p.e.nextThorough = 0
}

// dial starts the connections that are due.
func (p *Peer) dial() {
	p.dialAt = multirail.Never
	working := p.workingRoutes()
	if p.sole != nil || !p.dials && (len(working) > 0 || !p.connected && len(p.greetings) > 0) {
		return
	}
	var routes []*multirail.Route
	routes, p.dialAt = p.plan.Due(p.e.now, working)
	p.tickBy(p.dialAt)
	for _, route := range routes {
		if p.err == nil {
			p.dialRoute(route)
		}
	}
}

func (p *Peer) dialRoute(route *multirail.Route) {
	e := p.e
	pt := e.ports[slices.IndexFunc(e.ports, func(pt *port) bool { return pt.name == route.Provider })]
	pt.log.Debug("dialling", "peer", p.name, "route", route.String())
	t := pt.newPath(dialling)
	t.peer, t.route, t.greeting.dialled, t.deadline = p, route, true, e.now+dialTimeout
	if t.lossless {
		t.deadline = multirail.Never
	}
	p.greetings = append(p.greetings, t)
	p.tickBy(t.deadline)
	if !t.hasLocalRail() {
		t.Down(errRailGone)
		return
	}
	conn, err := pt.Dial(route.Local, route.Remote, t)
	if err != nil {
		t.Down(err)
		return
	}
	t.attach(conn)
}

// hasLocalRail reports whether our end of the path still exists. A well-known
// address is left to the system, and always does.
func (t *path) hasLocalRail() bool {
	return t.route.Local.Addr == "" || t.route.Remote.Addr == "" || multirail.Has(t.port.rails, t.route.Local)
}

func (p *Peer) workingRoutes() []*multirail.Route {
	var routes []*multirail.Route
	for _, t := range p.paths {
		// A path that is suspect beside working ones will recover or be closed.
		if !t.retiring && (t.working() || p.anyWorking) {
			routes = append(routes, t.route)
		}
	}
	return routes
}

func (p *Peer) establish(t *path) {
	e, g := p.e, t.greeting
	t.stage, t.greeting, t.establishedAt = established, nil, e.now
	p.greetings, p.paths = without(p.greetings, t), append(p.paths, t)
	if t.lossless {
		p.sole = t
		p.outbox.Rewind() // what other paths hold goes first, since it keeps no copies
	}
	t.route.Prove(g.dialled)
	t.health = failover.NewHealth(e.now, g.rtt)
	if t.link = p.linkFor(t.route); t.link.Failovers > 0 {
		t.lane.Slow()
	}
	p.connected = true
	p.watchdog.Alive()
	p.connects.finishAll(nil)
	if p.cameToUs && !p.arrived {
		p.arrived = true
		p.dials = p.dials && p.leads() // when both connected, one of them is enough
		e.arrivals.add(p)
	}
	if p.stalledTooLong() {
		t.post(wire.Header{Kind: wire.Stalled}, nil)
		t.flush()
		p.end(fmt.Errorf("%w: no data has reached it for %v: %w", ErrPeerLost, e.config.PeerTimeout, errOnlySmallFrames))
		return
	}
	p.heartbeatAt = e.now
	p.dialSoon()
	p.selectPaths()
	p.retireRedundant()
}

func (p *Peer) greetingFailed(t *path, was stage, err error) {
	e := p.e
	// Whoever hangs up, or answers with something else, is not a stopped peer.
	if !errors.Is(err, provider.ErrGone) && !errors.Is(err, ErrProtocol) {
		p.discountStop(t, was, errors.Is(err, errLater))
	}
	if p.sole == t {
		p.sole = nil
	}
	t.port.log.Debug("connection failed", "peer", p.name, "route", t.route.String(), "reason", err)
	p.dialSoon()
	switch {
	case !t.greeting.dialled:
		// It never heard our welcome, or gave up. It will dial again if it can.
		if !p.connected && errors.Is(err, provider.ErrGone) && !p.dials && len(p.greetings) == 0 {
			p.end(fmt.Errorf("%w: it left during the handshake", ErrPeerLost))
		}
	case errors.Is(err, errLater):
		t.route.Postpone(e.now)
	case errors.Is(err, errEnded):
		p.peerIsGone(fmt.Errorf("%w: %w", ErrPeerLost, err))
	case !p.connected && (errors.Is(err, ErrAuth) || errors.Is(err, ErrPeerClosed)):
		p.end(err)
	case !p.connected && (errors.Is(err, errVersion) || errors.Is(err, errCrowded)):
		p.end(fmt.Errorf("%w: %w", ErrPeerLost, err))
	default:
		t.route.Fail(e.now, err)
		if t.route.Proven() {
			p.noteFailure(err)
		}
		p.giveUpIfHopeless()
	}
}

func (p *Peer) giveUpIfHopeless() {
	switch {
	case p.connected || p.err != nil || len(p.greetings) > 0:
	case len(p.plan.Routes()) == 0 && !p.mayYetPair():
		p.end(fmt.Errorf("%w: %s", ErrNoProvider, p.explainNoRoute()))
	case p.plan.Hopeless():
		p.end(p.lossError("it cannot be reached"))
	}
}

// mayYetPair reports whether a link coming up here could give a route.
func (p *Peer) mayYetPair() bool {
	return slices.ContainsFunc(p.card.Rails, func(rail address.Rail) bool {
		return rail.Scope == provider.Network &&
			slices.ContainsFunc(p.e.ports, func(pt *port) bool { return pt.name == rail.Provider })
	})
}

func (p *Peer) explainNoRoute() string {
	where := "on this node"
	if p.card.Node != p.e.card.Node {
		where = "on another node, which shared memory cannot reach"
	}
	return fmt.Sprintf("the peer is %s, and none of its rails %v pairs with ours %v: check FI_PROVIDER and WEFT_RAILS on both sides",
		where, describeRails(p.card.Rails), describeRails(p.e.card.Rails))
}

func (p *Peer) localRailsMoved() {
	if !p.started || p.sole != nil {
		return
	}
	for _, t := range slices.Concat(p.paths, p.greetings) {
		if !t.hasLocalRail() {
			t.Down(errRailGone)
		}
	}
	p.replan()
	if p.theirSession != 0 {
		p.control(wire.Header{Kind: wire.Rails, A: p.e.generation}, address.AppendRails(nil, p.e.card.Rails))
	}
}

func (p *Peer) onRails(h *wire.Header, body []byte) {
	r := wire.NewReader(body)
	rails := address.ReadRails(&r)
	if !r.Done() {
		p.expel("it sent a malformed list of rails")
	} else if h.A > p.generation {
		p.card.Rails, p.generation = rails, h.A
		p.replan()
	}
}

// dropPaths closes every connection to a peer that has ended.
func (p *Peer) dropPaths() {
	for _, t := range slices.Concat(p.paths, p.greetings) {
		t.close()
	}
	p.primary, p.sole, p.active, p.lanes = nil, nil, nil, nil
	for _, l := range p.links {
		l.state = PathDown
	}
}
