package failover

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

const (
	// forwardedGrace outlasts the restart of a proxy.
	forwardedGrace = 3 * time.Second

	// callGrace is for a rank behind a firewall to call us instead. It still ends an exited one within a second.
	callGrace = 800 * time.Millisecond
)

var errRailGone = errors.New("its link or address went down")

// A Connector dials a peer's routes as its plan says. pending.go follows each
// connection from there until it is established.
type Connector struct {
	paths *Paths

	Addr          address.Address // the peer's
	generation    uint64          // of Addr.Rails
	theirMaxRails int
	plan          multirail.Plan
	connIDs       uint16

	started   bool
	startedAt time.Duration // or when its host last held a connection for it
	resets    int           // of such connections, since the peer last answered
	hangUps   int           // during handshakes, since one succeeded
	warned    bool          // that it has not
	connected bool          // some connection has been established

	// One side dials every rail. The other dials only when it has no connection left.
	dials  bool
	dialAt time.Duration

	// calledFrom is the peer's address, if it has called straight from there by no rail. Such a route cannot be dialled back.
	calledFrom netip.Addr

	pending  []*Conn
	lossless *Conn // the only such connection, from when it is committed to
}

// Started reports whether either side has begun to connect.
func (k *Connector) Started() bool { return k.started }

// Connected reports whether any connection has ever been established.
func (k *Connector) Connected() bool { return k.connected }

// HasLossless reports whether a lossless connection is established, or about to be.
func (k *Connector) HasLossless() bool { return k.lossless != nil }

// Pending lists the connections that are not yet established.
func (k *Connector) Pending() []*Conn { return k.pending }

// Start begins to connect.
func (k *Connector) Start() {
	k.dials = true
	k.begin()
	k.replan()
	k.dial()
	k.giveUpIfHopeless()
}

func (k *Connector) begin() {
	if task := k.paths.task; !k.started {
		k.started, k.startedAt = true, task.Now()
		task.TickBy(task.Now() + k.paths.host.PeerTimeout)
	}
}

// AddRoute adds a well-known address, which may be the only way through a NAT.
func (k *Connector) AddRoute(port *Port, remote provider.Rail) {
	rails := k.Addr.RailsOf(port.Name)
	if i := slices.IndexFunc(rails, func(r provider.Rail) bool { return r.Addr == remote.Addr && r.Scope == provider.Network }); i >= 0 {
		remote = rails[i]
	} else if port.Traits.AnyRoute {
		remote.Kind = provider.Forwarded
	} else {
		remote.Kind = provider.Unbound // so that any way by the devices that the user chose comes first
	}
	k.plan.Fix(port.Name, port.Traits, remote)
}

// ShareDialling says that the peer has connected of its own accord. If we did too, one of us is enough.
func (k *Connector) ShareDialling() { k.dials = k.dials && k.leads() }

// leads reports whether this side settles ties: which of two crossing lossless
// dials wins, and which connection is redundant.
func (k *Connector) leads() bool { return bytes.Compare(k.paths.host.Addr.ID[:], k.Addr.ID[:]) < 0 }

// Learn takes in what the peer said of itself in a handshake.
func (k *Connector) Learn(addr address.Address, generation uint64, maxRails int) {
	k.theirMaxRails = maxRails
	if !k.started {
		k.replan() // so that the plan knows of the rails in the token too
	}
	if generation > k.generation {
		k.followPorts(k.Addr.Rails, addr.Rails, false)
		k.nameSeeds(addr.Rails)
		k.Addr, k.generation = addr, generation
		k.replan()
	}
}

// OnRails takes the peer's new list of rails.
func (k *Connector) OnRails(h *wire.Header, body []byte) error {
	r := wire.NewReader(body)
	rails := address.ReadRails(&r)
	if !r.Done() {
		return errs.Violation("it sent a malformed list of rails")
	}
	if h.A > k.generation {
		k.followPorts(k.Addr.Rails, rails, false)
		k.Addr.Rails, k.generation = rails, h.A
		k.replan()
	}
	return nil
}

// followPorts keeps the routes of tcp rails that have only moved to another port.
func (k *Connector) followPorts(old, now []address.Rail, ours bool) {
	for _, from := range old {
		moved := func(to address.Rail) bool {
			return to.Provider == from.Provider && to.Device == from.Device && to.Subnet == from.Subnet && to.Scope == from.Scope
		}
		stays := func(to address.Rail) bool { return moved(to) && to.Addr == from.Addr }
		if i := slices.IndexFunc(now, moved); i >= 0 && from.Provider == address.TCP && !slices.ContainsFunc(now, stays) {
			k.plan.Move(from.Provider, from.Rail, now[i].Rail, ours)
		}
	}
}

// nameSeeds gives the RDMA rails of a short address their true devices, so that each is not paired twice.
func (k *Connector) nameSeeds(named []address.Rail) {
	for _, seed := range k.Addr.Rails {
		i := slices.IndexFunc(named, func(r address.Rail) bool { return r.Provider == seed.Provider && r.Addr == seed.Addr })
		if port := k.paths.host.port(seed.Provider); i >= 0 && port != nil && port.Traits.Class == provider.RDMA {
			k.plan.Move(seed.Provider, seed.Rail, named[i].Rail, false)
		}
	}
}

// LocalRailsChanged follows [Host.ReadRails], before which they were old.
func (k *Connector) LocalRailsChanged(old []address.Rail) {
	s := k.paths
	if !k.started || k.lossless != nil {
		return
	}
	k.followPorts(old, s.host.Addr.Rails, true)
	for _, c := range slices.Concat(s.Conns, k.pending) {
		if !c.hasLocalRail() {
			s.Fail(c, errRailGone)
		}
	}
	if s.ended {
		return
	}
	k.replan()
	if k.generation != 0 || len(k.pending) > 0 { // otherwise the first handshake will tell it
		s.stream.Send(wire.Header{Kind: wire.Rails, A: s.host.Generation}, address.AppendRails(nil, s.host.Addr.Rails))
	}
}

func (k *Connector) replan() {
	host := k.paths.host
	media := make([]multirail.Medium, len(host.Ports))
	for i, port := range host.Ports {
		media[i] = multirail.Medium{Provider: port.Name, Traits: port.Traits, Local: port.rails, Remote: k.Addr.RailsOf(port.Name)}
	}
	k.plan.Update(media, k.Addr.Node == host.Addr.Node)
	k.dialSoon()
}

func (k *Connector) dialSoon() {
	k.dialAt = k.paths.task.Now()
	k.paths.task.TickNow()
}

func (k *Connector) tick() {
	s := k.paths
	if !s.ended && s.task.Now() >= k.dialAt {
		k.dial()
	}
	if k.started && !k.connected && k.refusalGrace() > 0 {
		k.giveUpIfHopeless()
	}
	if !s.ended && !k.connected {
		k.watchFirstContact()
	}
	if !s.ended {
		s.task.TickBy(k.dialAt)
	}
}

// dial starts the connections that are due.
func (k *Connector) dial() {
	s := k.paths
	k.dialAt = schedule.Never
	var working []*multirail.Route
	for _, c := range s.Conns {
		// One that is suspect beside working ones will recover or be closed.
		if !c.retiring && (c.Working() || s.anyWorking) {
			working = append(working, c.route)
		}
	}
	if k.lossless != nil || !k.dials && (len(working) > 0 || !k.connected && len(k.pending) > 0) {
		return
	}
	var routes []*multirail.Route
	routes, k.dialAt = k.plan.Due(s.task.Now(), working)
	s.task.TickBy(k.dialAt)
	for _, route := range routes {
		if !s.ended {
			k.dialRoute(route)
		}
	}
}

func (k *Connector) dialRoute(route *multirail.Route) {
	s := k.paths
	port := s.host.port(route.Provider)
	port.Log.Debug("dialling", "peer", s.Name, "route", route.String())
	c, err := &Conn{Port: port, Lossless: port.Traits.Lossless, route: route}, errRailGone
	if c.hasLocalRail() {
		c, err = s.owner.Dial(port, route.Local, route.Remote)
	}
	c.stage, c.route, c.setup = dialling, route, setup{dialled: true, startedAt: s.task.Now()}
	c.deadline = s.task.Now() + dialTimeout
	if c.Lossless {
		c.deadline = schedule.Never
	}
	k.pending = append(k.pending, c)
	s.task.TickBy(c.deadline)
	if err != nil {
		s.Fail(c, err)
	}
}

func (k *Connector) watchFirstContact() {
	s := k.paths
	deadline := k.startedAt + s.host.PeerTimeout
	if slices.ContainsFunc(k.pending, func(c *Conn) bool { return c.stage == handshaking }) {
		deadline = max(deadline, k.startedAt+timeToTrust+keepaliveEvery) // to learn whether it is stopped
	}
	switch {
	case s.task.Now() < deadline:
		s.task.TickBy(deadline)
	case k.acceptedByKernel():
		if !k.warned {
			k.warned = true
			s.host.Log.Warn("the peer's host has accepted our connection, but the peer has not answered; is it stopped?", "peer", s.Name)
		}
		s.task.TickBy(s.task.Now() + keepaliveEvery)
	default:
		s.lose(fmt.Sprintf("it did not answer within %v", s.host.PeerTimeout), k.unreachable())
	}
}

func (k *Connector) giveUpIfHopeless() {
	switch s := k.paths; {
	case k.connected || s.ended || slices.ContainsFunc(k.pending, func(c *Conn) bool { return c.stage != dialling || c.Lossless }):
	case len(k.plan.Routes()) == 0 && !k.mayYetPair():
		s.owner.End(fmt.Errorf("%w: %w", errs.ErrNoProvider, k.noRouteError()))
	case k.noRouteCanSeal():
		s.lose("it cannot be reached", s.routeErrors())
	case !k.plan.Hopeless():
	case s.task.Now() < k.startedAt+k.refusalGrace():
		s.task.TickBy(k.startedAt + k.refusalGrace())
	default:
		s.lose("it cannot be reached", k.unreachable())
	}
}

// refusalGrace is how long a first call goes on although it is refused, as that may not come from the peer's host.
func (k *Connector) refusalGrace() time.Duration {
	switch host := k.paths.host; {
	case k.Addr.Node == host.Addr.Node:
	case k.plan.HasForwarded():
		return forwardedGrace
	case host.InJob, !k.dials:
		return callGrace
	}
	return 0
}

func (k *Connector) noRouteCanSeal() bool {
	routes := k.plan.Routes()
	return len(routes) > 0 && !slices.ContainsFunc(routes, func(r *multirail.Route) bool { return !errors.Is(r.Err, errs.ErrUnsealable) })
}

// mayYetPair reports whether a link coming up here could give a route.
func (k *Connector) mayYetPair() bool {
	return slices.ContainsFunc(k.Addr.Rails, func(rail address.Rail) bool {
		return rail.Scope == provider.Network && k.paths.host.port(rail.Provider) != nil
	})
}

func (k *Connector) noRouteError() error {
	ours, where := k.paths.host.Addr, "on this node"
	if k.Addr.Node != ours.Node {
		where = "on another node, which shared memory cannot reach"
	}
	return fmt.Errorf("the peer is %s, and none of its rails %v pairs with ours %v: check FI_PROVIDER (or WEFT_PROVIDER) and WEFT_RAILS on both sides, and that WEFT_ENCRYPT=require leaves each a provider",
		where, address.Describe(k.Addr.Rails), address.Describe(ours.Rails))
}

func (k *Connector) close() { k.pending, k.lossless, k.plan = nil, nil, multirail.Plan{} }
