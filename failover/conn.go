package failover

import (
	"net/netip"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

const (
	// MaxChunks is the most that may be unacknowledged on one connection.
	MaxChunks = 1024

	// MaxBacklog is more replies than an honest peer can be waiting for on one connection.
	MaxBacklog = 4 * MaxChunks
)

type stage uint8

const (
	established stage = iota
	dialling
	handshaking
	closed
)

// A Conn is a provider's connection, and what is known of it.
type Conn struct {
	Driver provider.Conn
	Counts *Counts // its path's, once it is established

	stage     stage
	Lossless  bool
	Blocked   bool // until Writable
	Unflushed bool

	host    *Host
	stream  *Stream           // nil unless it has been established
	backlog fifo.Queue[Frame] // unsequenced frames that found it blocked

	Sealed   bool
	Port     *Port
	ID       uint16          // the same at both ends; never zero
	Lender   provider.Lender // these are Driver, if it can
	Gatherer provider.Gatherer
	Direct   provider.Direct
	Writer   provider.DirectWriter
	Preparer provider.Preparer
	Sharer   provider.Sharer
	prober   provider.Prober

	route *multirail.Route
	path  *path
	setup setup

	local, remote netip.AddrPort // once it is established

	health        health
	proxied       bool
	retiring      bool
	keptAlive     bool          // by the medium
	deadline      time.Duration // for the stage that it is in, or for retiring
	establishedAt time.Duration
	carried       Seq // follows the last sequenced frame sent on it

	flows  *flowSet // a main connection's, once it has carried a chunk
	flowOf *flowSet // nil unless it is a flow
	usedAt time.Duration

	sendLane multirail.Lane
	chunks   int // in flight

	// Whoever makes direct copies keeps these up to date.
	CopyLane multirail.Lane
	Copies   int // in flight
}

// Init prepares a connection that is about to be dialled or accepted.
func (c *Conn) Init(host *Host, port *Port) {
	c.host, c.Port, c.Lossless, c.stage = host, port, port.Traits.Lossless, handshaking
}

// Attach gives the connection its provider's side.
func (c *Conn) Attach(driver provider.Conn) {
	c.Driver = driver
	c.Direct, _ = driver.(provider.Direct)
	c.Writer, _ = driver.(provider.DirectWriter)
	c.Preparer, _ = driver.(provider.Preparer)
	c.Sharer, _ = driver.(provider.Sharer)
	c.prober, _ = driver.(provider.Prober)
	if c.Port.Traits.MaxLent > 0 {
		c.Lender, _ = driver.(provider.Lender)
		c.Gatherer, _ = driver.(provider.Gatherer)
	}
}

// Established reports whether the connection is proven, and still open.
func (c *Conn) Established() bool { return c.stage == established }

// Closed reports whether it has been given up.
func (c *Conn) Closed() bool { return c.stage == closed }

// Working reports whether it is fit to carry traffic.
func (c *Conn) Working() bool { return c.stage == established && !c.health.Suspect() && !c.retiring }

// RTT is its shortest recent round trip.
func (c *Conn) RTT() time.Duration { return c.Main().health.RTT() }

// Send hands a frame to the provider, if there is room.
func (c *Conn) Send(h *wire.Header, body []byte) bool {
	return !c.Blocked && c.took(c.Driver.Send(c.stamp(h), body), len(body))
}

// Lend is Send without a copy; see [provider.Lender].
func (c *Conn) Lend(h *wire.Header, body []byte, token uint64) bool {
	return !c.Blocked && c.took(c.Lender.Lend(c.stamp(h), body, token), len(body))
}

// LendParts is Lend for a body of so many bytes, in several buffers.
func (c *Conn) LendParts(h *wire.Header, parts [][]byte, size int, token uint64) bool {
	return !c.Blocked && c.took(c.Gatherer.LendParts(c.stamp(h), parts, token), size)
}

// stamp adds the acknowledgement that every frame carries.
func (c *Conn) stamp(h *wire.Header) *provider.Head {
	if c.stage == established {
		h.Ack = uint32(c.stream.Received())
	}
	h.Encode(&c.host.Head)
	return &c.host.Head
}

func (c *Conn) took(ok bool, size int) bool {
	if !ok {
		c.Blocked = true
		return false
	}
	c.Unflushed = true
	if c.stage == established {
		c.Counts.BytesSent += uint64(size)
	}
	if c.stage == established && c.flowOf == nil {
		c.stream.ackSent = c.stream.Received()
	}
	return true
}

// Post sends an unsequenced frame now or later. It keeps the body.
func (c *Conn) Post(h wire.Header, body []byte) {
	if c.stage == closed {
		return
	}
	if !c.Send(&h, body) && c.backlog.Len() < MaxBacklog {
		c.backlog.Push(Frame{h, body})
	}
	c.flushSoon()
}

// Backlog counts the frames that Post has yet to send.
func (c *Conn) Backlog() int { return c.backlog.Len() }

// Writable implements that method of [provider.Sink].
func (c *Conn) Writable() {
	if c.stage == closed {
		return
	}
	c.Blocked = false
	for c.backlog.Len() > 0 && c.Send(&c.backlog.At(0).Header, c.backlog.At(0).Body) {
		c.backlog.Pop()
	}
	c.flushSoon()
}

func (c *Conn) flushSoon() {
	if c.stage == established {
		c.stream.task.FlushSoon()
	} else {
		c.flush()
	}
}

func (c *Conn) flush() {
	if c.Unflushed {
		c.Unflushed = false
		c.Driver.Flush()
	}
}

// Close gives up a connection that belongs to no peer. For one that does, see [Paths.Fail].
func (c *Conn) Close() {
	if c.stage == established {
		_, retransmits := c.measure()
		c.path.retransmits += retransmits
	}
	c.stage, c.Blocked, c.Unflushed = closed, true, false
	if c.Driver != nil {
		c.host.closed = append(c.host.closed, c.Driver)
	}
}

// Addrs returns its ends as this host sees them, which are zero unless it goes over IP.
func (c *Conn) Addrs() (local, remote netip.AddrPort) {
	if ip, ok := c.Driver.(provider.Addresser); ok {
		return ip.Addrs()
	}
	return local, remote
}

func (c *Conn) measure() (rtt time.Duration, retransmits uint64) {
	if medium, ok := c.Driver.(provider.Measurer); ok {
		return medium.Measure()
	}
	return 0, 0
}

func (c *Conn) stuck() bool { return c.prober != nil && c.prober.Stuck() }

// keepalive gives the far kernel something to acknowledge.
func (c *Conn) keepalive() {
	if !c.Blocked {
		c.Post(wire.Header{Kind: wire.Keepalive}, nil)
	}
}

// delegateKeepalives leaves them to the medium if they are rare enough for its clock, and
// reports whether it has.
func (c *Conn) delegateKeepalives(period time.Duration) bool {
	if medium, ok := c.Driver.(provider.KeepAliver); ok && !c.keptAlive && period >= leastDelegated {
		c.keptAlive = medium.KeepAlive(period)
		c.Post(wire.Header{Kind: wire.Crowded, A: uint64(period)}, nil)
	}
	return c.keptAlive && period >= leastDelegated
}

// hasLocalRail reports whether our end still exists. A well-known address is left to
// the system, and always does.
func (c *Conn) hasLocalRail() bool {
	return c.route.Local.Addr == "" || c.route.Remote.Addr == "" || c.route.Local.Kind >= provider.Unbound || multirail.Has(c.Port.rails, c.route.Local)
}
