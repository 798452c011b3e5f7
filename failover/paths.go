package failover

import (
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

var errRetired = errors.New("other paths cover both of its devices")

// An Owner is what Paths needs of the conversation that it carries.
type Owner interface {
	// Dial starts a connection, and returns it even if that fails at once.
	Dial(port *Port, local, remote provider.Rail) (*Conn, error)

	// Abandon says that a connection is suspect or closed, so other ones must carry its
	// chunks. It reports whether there were any.
	Abandon(*Conn) bool

	// Transfers counts those under way, each way.
	Transfers() (incoming, outgoing int)

	// Changed tells of a path's new state.
	Changed(PathInfo)

	// End says that the conversation is over. It must call [Paths.Close].
	End(cause error)
}

// Paths is one peer's connections.
type Paths struct {
	Primary    *Conn   // for sequenced frames; nil if there is no connection
	EagerLimit int     // the longest body that any connection which may take over can carry
	Active     []*Conn // for chunks
	Conns      []*Conn // all that are established

	Name    string // the peer's, for logs
	Leaving bool   // we have said goodbye, so failures are expected

	host   *Host
	stream *Stream
	task   *schedule.Task
	owner  Owner

	anyWorking  bool // if not, the active ones are suspect but the best there is
	lastRoute   *multirail.Route
	frugalUntil time.Duration
	ended       bool

	Connector Connector
	monitor   monitor
	history   history
}

// Init prepares the paths to a peer, and the stream that they carry.
func (s *Paths) Init(host *Host, stream *Stream, task *schedule.Task, owner Owner, addr address.Address) {
	s.host, s.stream, s.task, s.owner, s.Name = host, stream, task, owner, addr.String()
	s.Connector.Addr, s.Connector.paths, s.monitor.paths, s.history.paths = addr, s, s, s
	stream.paths, stream.task, stream.pool = s, task, &host.Buffers
}

// ByID returns an established connection, or nil.
func (s *Paths) ByID(id uint16) *Conn {
	for _, c := range s.Conns {
		if c.ID == id {
			return c
		}
	}
	return nil
}

// Flush starts what the connections have held back on its way.
func (s *Paths) Flush() {
	for _, c := range s.Conns {
		c.flush()
		for _, flow := range c.flowList() {
			flow.flush()
		}
	}
}

// OnFrame takes an unsequenced frame about the connections themselves.
func (s *Paths) OnFrame(c *Conn, h *wire.Header) error {
	switch h.Kind {
	case wire.Ack:
	case wire.Ping:
		c.Post(wire.Header{Kind: wire.Pong}, nil)
	case wire.Pong:
		s.monitor.onPong(c)
	case wire.Suspect:
		s.monitor.onSuspect(s.ByID(h.Conn))
	case wire.Retire:
		c.retiring = true
		s.Fail(c, errRetired)
	case wire.Crowded:
		s.monitor.askedPeriod = time.Duration(h.A)
	case wire.Flows:
		c.onFlows(h)
	case wire.Stalled:
		s.lose("it gave up sending to us", errs.ErrOnlySmallFrames)
	default:
		return h.Kind.Unexpected()
	}
	return nil
}

// Tick runs the timers.
func (s *Paths) Tick() {
	if s.stream.Kept() > MaxKeptFrames {
		s.owner.End(errs.Lost(errs.Violation("it acknowledges nothing")))
		return
	}
	k := &s.Connector
	k.watchPending()
	s.stream.tick()
	if !s.ended && k.connected && (k.lossless == nil || !k.lossless.Established()) {
		s.monitor.tick()
	}
	k.tick()
	for _, c := range s.Conns {
		if c.flows != nil {
			c.flows.tick()
		}
	}
}

// Fail carries on without a connection, at whatever stage it is.
func (s *Paths) Fail(c *Conn, err error) {
	was := c.stage
	if was == closed {
		return
	}
	if c.flowOf != nil {
		c.flowOf.fail(c, err)
		return
	}
	if s.Connector.connected && !s.Leaving {
		err = c.doubtExit(err)
	}
	c.Close()
	if was != established {
		s.Connector.failed(c, err)
		return
	}
	s.Conns = without(s.Conns, c)
	s.abandon(c)
	if c.Lossless {
		c.route.Err = err
		s.exited(err)
		return
	}
	c.route.Break(s.task.Now(), err)
	if len(s.Conns) == 0 {
		c.route.RetryBy(s.task.Now() + goneGrace/3) // before either side takes the hang-up for an exit
	}
	switch {
	case c.retiring || s.Leaving:
		s.history.forget(c.path)
	case !c.health.Suspect():
		c.path.fail(err)
	}
	s.choose()
	s.tellSuspect(c)
	s.Connector.dialSoon()
	s.monitor.answeredAt = s.task.Now()
	s.noteFailure(err)
}

func (s *Paths) tellSuspect(c *Conn) {
	if s.anyWorking {
		s.Primary.Post(wire.Header{Kind: wire.Suspect, Conn: c.ID}, nil)
	}
}

// Close closes every connection to a peer that has ended.
func (s *Paths) Close() {
	for _, c := range slices.Concat(s.Conns, s.Connector.pending) {
		c.closeFlows()
		c.Close()
	}
	s.ended, s.Primary, s.Active, s.Conns = true, nil, nil, nil
	s.Connector.close()
	s.history.close()
}

// choose selects the connections that carry traffic, after any has come, gone or changed
// state. Both sides choose alike, so that replies carry the medium's acknowledgements.
func (s *Paths) choose() {
	s.anyWorking = slices.ContainsFunc(s.Conns, (*Conn).Working)
	s.Active = s.Active[:0]
	for _, c := range s.Conns {
		if c.Working() || !s.anyWorking {
			s.Active = append(s.Active, c)
		} else {
			s.abandon(c)
		}
	}
	if i := slices.IndexFunc(s.Active, func(c *Conn) bool { return c.Lossless }); i >= 0 {
		s.Active = append(s.Active[:0], s.Active[i])
	}
	mirror := !s.Connector.leads()
	slices.SortStableFunc(s.Active, func(a, b *Conn) int { return multirail.Compare(a.route, b.route, mirror) })
	s.Active = s.Active[:s.activeLimit()]

	s.Primary = quickest(s.Active)
	if s.Primary != nil {
		s.lastRoute, s.EagerLimit = s.Primary.route, s.host.eagerLimit(s.Primary.Port)
	}
	s.history.update()
	s.task.FlushSoon()
}

// activeLimit counts how many of the sorted connections are of the best class and
// within both sides' caps.
func (s *Paths) activeLimit() int {
	n := 0
	for n < len(s.Active) && s.Active[n].Port.Traits.Class == s.Active[0].Port.Traits.Class {
		n++
	}
	for _, limit := range [...]int{s.host.MaxRails, s.Connector.theirMaxRails} {
		if limit > 0 {
			n = min(n, limit)
		}
	}
	return n
}

// quickest returns the first connection that is not clearly slower than another.
func quickest(conns []*Conn) *Conn {
	least := schedule.Never
	for _, c := range conns {
		least = min(least, c.RTT())
	}
	for _, c := range conns {
		if c.RTT() <= 2*least+2*time.Millisecond {
			return c
		}
	}
	return nil
}

// retireRedundant has the other side close connections that add nothing, such as the
// second of two dials that crossed.
func (s *Paths) retireRedundant() {
	for s.Connector.leads() {
		var working []*Conn
		var routes []*multirail.Route
		for _, c := range s.Conns {
			if c.Working() {
				working, routes = append(working, c), append(routes, c.route)
			}
		}
		i := multirail.Redundant(routes)
		if i < 0 {
			return
		}
		c := working[i]
		c.Post(wire.Header{Kind: wire.Retire}, nil)
		c.retiring, c.deadline = true, s.task.Now()+time.Second
		s.task.TickBy(c.deadline)
		s.choose()
	}
}

func without(conns []*Conn, c *Conn) []*Conn {
	return slices.DeleteFunc(conns, func(other *Conn) bool { return other == c })
}
