package failover

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

// A flow is one more connection on a path, which carries only chunks. So small frames do not
// wait behind them, and a path is not held to what one connection or one core can move.
//
// Flows belong to the path's main connection, which carries their acknowledgements, and end
// with it. The side that dialled that one dials these, since the other may be unable to.
// The failure of a flow says nothing of its path or its peer. Without any flow, the main
// connection carries the chunks.

const (
	// flowIdle is how long its dialler keeps an unused flow. The other side waits twice as long.
	flowIdle = 3 * time.Second

	// maxFlowChunks keeps the acknowledgements of all of a path's flows within MaxBacklog.
	maxFlowChunks = 64
	maxFlows      = (MaxBacklog - MaxChunks) / maxFlowChunks

	// askEvery spaces out requests for flows that do not come.
	askEvery = 250 * time.Millisecond
)

var (
	errFlowIdle   = errors.New("the flow was idle")
	errFlowSilent = errors.New("the flow stopped delivering")
	errMainGone   = errors.New("its path is out of use")
)

// A flowSet is the flows of one main connection.
type flowSet struct {
	paths *Paths
	main  *Conn

	all   []*Conn // at any stage, oldest first
	inUse []*Conn // for our chunks; just main if no flow can be
	count multirail.FlowCount
	ids   uint16

	recentBytes int // sent on main, since recentFrom
	recentFrom  time.Duration

	toDial   int // how many there should be, until that has been acted on
	asked    int // of the other side, at askedAt
	askedAt  time.Duration
	retryAt  time.Duration
	failures multirail.Backoff
}

// Main returns the connection that a flow belongs to, or else c.
func (c *Conn) Main() *Conn {
	if c.flowOf != nil {
		return c.flowOf.main
	}
	return c
}

// IsFlow reports whether the connection carries only chunks.
func (c *Conn) IsFlow() bool { return c.flowOf != nil }

// Carriers lists the connections that carry a main one's chunks.
func (c *Conn) Carriers() []*Conn { return c.flowSet().inUse }

// Flow returns one of a main connection's established flows, or nil.
func (c *Conn) Flow(id uint16) *Conn {
	for _, flow := range c.flowList() {
		if flow.ID == id && flow.stage == established {
			return flow
		}
	}
	return nil
}

// AllConns visits the established connections, and their flows.
func (s *Paths) AllConns(yield func(*Conn) bool) {
	for _, c := range s.Conns {
		if !yield(c) {
			return
		}
		for _, flow := range c.flowList() {
			if flow.stage == established && !yield(flow) {
				return
			}
		}
	}
}

func (c *Conn) flowList() []*Conn {
	if c.flows == nil {
		return nil
	}
	return c.flows.all
}

func (c *Conn) flowSet() *flowSet {
	if c.flows == nil {
		c.flows = &flowSet{paths: c.stream.paths, main: c, inUse: []*Conn{c}}
	}
	return c.flows
}

func (f *flowSet) most() int { return min(f.main.Port.Traits.MaxFlows, maxFlows) }

// choose selects the flows that take our chunks.
func (f *flowSet) choose() {
	f.inUse = f.inUse[:0]
	for _, c := range f.all {
		if c.Working() && len(f.inUse) < f.count.Want() {
			f.inUse = append(f.inUse, c)
		}
	}
	if len(f.inUse) == 0 {
		f.inUse = append(f.inUse, f.main)
	}
	f.paths.task.FlushSoon()
}

// demand gets more flows if a chunk that was just sent shows that they would be used.
func (f *flowSet) demand(c *Conn, bytes, backlog int) {
	now, want := f.paths.task.Now(), f.count.Want()
	if c == f.main {
		if now-f.recentFrom > time.Second {
			f.recentBytes, f.recentFrom = 0, now
		}
		f.recentBytes += bytes
		// Less than one of the longest frames in a second would not repay a handshake.
		if traits := &c.Port.Traits; f.recentBytes+backlog < max(traits.MaxLent, traits.MaxBody) {
			return
		}
	}
	switch {
	case len(f.all) >= min(want, f.most()) || now < f.retryAt || !f.main.Working():
	case f.main.setup.dialled:
		f.dialSoon(want)
	case want > f.asked || now-f.askedAt >= askEvery:
		f.asked, f.askedAt = want, now
		f.main.Post(wire.Header{Kind: wire.Flows, A: uint64(want)}, nil)
	}
}

func (f *flowSet) dialSoon(count int) {
	f.toDial = max(f.toDial, count)
	f.paths.task.TickNow()
}

// onFlows takes the other side's request for flows.
func (c *Conn) onFlows(h *wire.Header) {
	if c.setup.dialled {
		c.flowSet().dialSoon(int(min(h.A, maxFlows)))
	}
}

func (f *flowSet) hasRoom() bool {
	host := f.paths.host
	return len(f.all) < f.most() && host.flows < host.MaxFlows && f.main.Working() && !f.paths.Leaving
}

func (f *flowSet) dial() {
	s, route := f.paths, f.main.route
	for len(f.all) < f.toDial && f.hasRoom() && s.task.Now() >= f.retryAt {
		c, err := s.owner.Dial(f.main.Port, route.Local, route.Remote)
		f.ids = f.ids%math.MaxUint16 + 1
		f.add(c, f.ids)
		c.stage = dialling
		if err != nil {
			f.fail(c, err)
			break
		}
	}
	f.toDial = 0
}

// AcceptFlow adds a flow that the peer has dialled and proven, if its main connection can take one.
func (s *Paths) AcceptFlow(c *Conn, id, mainID uint16) bool {
	main := s.ByID(mainID)
	if main == nil || main.Port != c.Port || main.setup.dialled || main.Flow(id) != nil || !main.flowSet().hasRoom() {
		return false
	}
	main.flows.add(c, id)
	return true
}

func (f *flowSet) add(c *Conn, id uint16) {
	task := f.paths.task
	c.flowOf, c.ID, c.route = f, id, f.main.route
	c.deadline = task.Now() + dialTimeout + 4*f.main.RTT()
	f.all = append(f.all, c)
	f.paths.host.flows++
	task.TickBy(c.deadline)
}

func (f *flowSet) establish(c *Conn) {
	main := f.main
	c.stage, c.stream, c.path, c.Counts = established, main.stream, main.path, main.Counts
	c.sendLane, c.usedAt = f.inUse[0].sendLane.Sibling(), f.paths.task.Now()
	f.choose()
}

// fail closes a flow at whatever stage it is, and reports whether chunks were lost with it.
func (f *flowSet) fail(c *Conn, err error) (chunksLost bool) {
	s, now := f.paths, f.paths.task.Now()
	c.Port.Log.Debug("flow closed", "peer", s.Name, "route", c.route.String(), "reason", err)
	if idle := c.stage == established && now-c.usedAt >= flowIdle; !idle {
		f.retryAt = now + f.failures.Fail(now)
	}
	c.Close()
	f.all = without(f.all, c)
	s.host.flows--
	f.count.Restart()
	f.choose()
	return s.owner.Abandon(c)
}

// closeFlows ends a main connection's flows, and reports whether chunks were lost with them.
func (c *Conn) closeFlows() (chunksLost bool) {
	for _, flow := range slices.Backward(c.flowList()) {
		chunksLost = c.flows.fail(flow, errMainGone) || chunksLost
	}
	return chunksLost
}

func (f *flowSet) tick() {
	if f.toDial > 0 {
		f.dial()
	}
	for _, c := range slices.Backward(f.all) {
		if err := f.watch(c); err != nil {
			f.fail(c, err)
		}
	}
}

// watch says why to close a flow, or is nil.
func (f *flowSet) watch(c *Conn) error {
	task := f.paths.task
	now := task.Now()
	switch {
	case c.stage != established && now >= c.deadline:
		return errNoAnswer
	case c.stage != established:
	case c.chunks > 0:
		return f.watchChunks(c)
	default:
		c.deadline = c.usedAt + flowIdle
		if !f.main.setup.dialled {
			c.deadline += flowIdle
		}
		if now >= c.deadline {
			return errFlowIdle
		}
	}
	task.TickBy(c.deadline)
	return nil
}

// watchChunks sends a flow's chunks another way if it has fallen behind the pings of the main
// connections. With no better way, that takes the kernel's word or a long wait, since the
// peer may only be short of cores.
func (f *flowSet) watchChunks(c *Conn) error {
	s, h := f.paths, &c.health
	now := s.task.Now()
	patience := max(minPatience, 4*c.RTT())
	switch {
	case h.behind >= 2*max(deadAfter, 8*c.RTT()):
		return errFlowSilent
	case h.behind < patience/2:
		return nil
	}
	h.Probe(now, c.stuck())
	hasRival := len(f.inUse) > 1 || len(s.Active) > 1
	switch {
	case h.StuckFor(now) >= max(stuckPatience, 8*c.RTT()):
		return errStuck
	case !h.Suspect() && h.behind >= patience && (hasRival || h.StuckFor(now) >= patience/2):
		h.MarkSuspect(now, 0)
		c.sendLane.Slow()
		f.main.sendLane.Slow()
		f.choose()
		s.owner.Abandon(c)
	}
	return nil
}

var errNotAChunk = errs.Violation("it sent something other than a chunk on a flow")

// CheckFrame says why a frame may not come on this connection, or is nil.
func (c *Conn) CheckFrame(h *wire.Header) error {
	if c.flowOf != nil && h.Kind != wire.Chunk {
		return errNotAChunk
	}
	return nil
}
