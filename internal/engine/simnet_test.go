package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A simNet is a network of two hosts that runs on a clock of its own. Each rail
// is a wire between them.
type simNet struct {
	rng     *rand.Rand
	now     time.Duration
	wires   []*simWire
	hosts   [2]*simPort
	lends   bool
	reorder bool
	direct  bool

	offloads bool // its copies of lent bodies
	flows    int  // at most, on a path

	lossless bool // as shared memory is
	largest  int  // if not zero, a longer body never arrives, and blocks those behind it

	readBytes        int // by direct reads
	writtenBytes     int // by direct writes
	strays           []simStray
	strayCount       int // that have come late
	jobs, flowFaults int
	misused          bool         // a job has read a buffer whose operation had ended
	overlapped       bool         // two writers were given the same bytes
	filling          []simLanding // by jobs
	casualties       int          // frames and dials that a fault has destroyed or held up
}

type simWire struct {
	down    bool
	silent  [2]bool // to what each host sends
	delay   time.Duration
	perByte time.Duration
	freeAt  [2]time.Duration
}

// A simPort is a host's provider, and its port.
type simPort struct {
	net   *simNet
	side  int
	host  provider.Host
	conns []*simConn
	moved bool
	gone  bool
}

func (p *simPort) Name() string { return "sim" }

func (p *simPort) Open(host provider.Host, _ provider.Options) (provider.Port, error) {
	p.host = host
	return p, nil
}

func (p *simPort) Traits() provider.Traits {
	traits := provider.Traits{Class: provider.Socket, MaxBody: provider.MinBody, MaxFlows: p.net.flows}
	if p.net.lossless {
		traits.Class, traits.Lossless = provider.Memory, true
	}
	if p.net.lends {
		traits.MaxLent = 32 << 10
	}
	return traits
}

func (p *simPort) Rails() (rails []provider.Rail) {
	for i, w := range p.net.wires {
		if !w.down {
			subnet := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(i), byte(1 + p.side)}), 24)
			rails = append(rails, provider.Rail{Device: fmt.Sprint("rail", i), Addr: string(rune(i + 1)), Subnet: subnet})
		}
	}
	return rails
}

func (p *simPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	c := &simConn{port: p, sink: sink, wire: p.net.wires[local.Addr[0]-1], dead: local.Addr != remote.Addr}
	p.conns = append(p.conns, c)
	return c, nil
}

func (p *simPort) Poll(bool) (busy bool) {
	if p.moved {
		p.moved = false
		p.host.RailsChanged()
	}
	for _, c := range p.conns {
		c.pollReads()
	}
	p.conns = slices.DeleteFunc(p.conns, func(c *simConn) bool { return c.closed && len(c.reads) == 0 })
	for _, c := range p.conns {
		busy = c.poll() || busy
	}
	return busy
}

func (p *simPort) Arm() (int, bool) { return -1, true }

func (p *simPort) Close() error {
	p.gone = true
	return nil
}

type simFrame struct {
	head   provider.Head
	body   []byte // the sender's own memory, while it is lent
	lent   bool
	token  uint64
	placed int
	inJob  bool
	at     time.Duration
}

type simConn struct {
	port  *simPort
	wire  *simWire
	sink  provider.Sink
	other *simConn
	out   []*simFrame
	simDirect

	dead, closed, refused, down bool
	reset, stalled              bool
}

// passes reports whether the wire works both ways, as acknowledgements need.
func (w *simWire) passes() bool { return !w.down && !w.silent[0] && !w.silent[1] }

func (c *simConn) Send(head *provider.Head, body []byte) bool {
	return c.take(&simFrame{head: *head, body: slices.Clone(body)})
}

func (c *simConn) Lend(head *provider.Head, body []byte, token uint64) bool {
	f := &simFrame{head: *head, body: body, lent: true, token: token}
	taken := c.take(f)
	if taken {
		c.offloadLent(f)
	}
	return taken
}

func (c *simConn) take(f *simFrame) bool {
	const room = 12
	c.refused = len(c.out) >= room
	if c.refused {
		return false
	}
	n, w, side := c.port.net, c.wire, c.port.side
	w.freeAt[side] = max(w.freeAt[side], n.now) + w.perByte*time.Duration(provider.HeadSize+len(f.body))
	f.at = w.freeAt[side] + w.delay
	if n.reorder {
		f.at += time.Duration(n.rng.IntN(3000)) * time.Microsecond
	}
	c.out = append(c.out, f)
	return true
}

func (c *simConn) Reclaim(token uint64) {
	for _, f := range c.out {
		if f.lent && f.token == token {
			f.body = slices.Clone(f.body)
		}
	}
}

func (c *simConn) hasLoan() bool {
	return slices.ContainsFunc(c.out, func(f *simFrame) bool { return f.lent })
}

func (c *simConn) Flush() {}

func (c *simConn) Close() {
	c.closed = true
	if !c.port.net.lossless {
		c.out = nil
	}
}

func (c *simConn) Stuck() bool {
	return len(c.out) > 0 && !c.wire.passes() || slices.ContainsFunc(c.out, c.port.net.drops)
}

func (n *simNet) drops(f *simFrame) bool { return n.largest > 0 && len(f.body) > n.largest }

// kill ends the host's process.
func (p *simPort) kill() {
	p.gone = true
	for _, c := range p.conns {
		c.Close()
	}
}

func (c *simConn) poll() bool {
	switch {
	case c.down || c.closed || c.dead:
		return false
	case c.other == nil:
		return c.connect()
	case c.sink == nil:
		c.sink = c.port.host.Accept(c)
		return true
	case c.reset || c.other.closed && len(c.other.out) == 0 && c.wire.passes():
		c.down = true
		if c.port.net.lossless {
			c.sink.Down(provider.ErrGone)
		} else {
			c.sink.Down(errors.New("reset"))
		}
		return true
	case c.refused && len(c.out) == 0:
		c.refused = false
		c.sink.Writable()
		return true
	}
	return c.receive()
}

func (c *simConn) connect() bool {
	far := c.port.net.hosts[1-c.port.side]
	switch {
	case !c.wire.passes():
		c.port.net.casualties++
		return false
	case far.gone:
		c.down = true
		c.sink.Down(provider.ErrGone)
		return true
	}
	c.other = &simConn{port: far, wire: c.wire, other: c}
	far.conns = append(far.conns, c.other)
	c.sink.Up()
	return true
}

func (c *simConn) receive() (busy bool) {
	n, from := c.port.net, c.other
	if c.wire.down || c.wire.silent[from.port.side] || c.stalled {
		n.casualties += len(from.out)
		return false
	}
	for i := 0; i < len(from.out); {
		f := from.out[i]
		if n.drops(f) {
			n.casualties++
			break
		}
		if f.at > n.now || f.inJob || f.lent && !c.land(f) {
			i++
			if !n.reorder {
				break
			}
			continue
		}
		from.out = slices.Delete(from.out, i, i+1)
		busy = true
		if f.lent {
			c.sink.Landed(&f.head, len(f.body))
		} else {
			c.sink.Frame(&f.head, f.body)
		}
	}
	return busy
}

// land places some of a lent body, so that a fault can strike in the middle of one.
func (c *simConn) land(f *simFrame) (whole bool) {
	end := min(len(f.body), f.placed+1+c.port.net.rng.IntN(3*len(f.body)))
	if f.placed == end {
		return true
	}
	dst := c.sink.Landing(&f.head, len(f.body), f.placed)
	c.port.net.checkLanding(dst)
	if c.offloadLanding(f, dst, end) {
		return false
	}
	copy(dst, f.body[f.placed:end])
	f.placed = end
	return end == len(f.body)
}

// strike breaks or mends one wire, and says how.
func (n *simNet) strike() string {
	i := n.rng.IntN(len(n.wires))
	w := n.wires[i]
	var what string
	switch n.rng.IntN(10) {
	case 0:
		what = "reset"
		for _, c := range n.hosts[n.rng.IntN(2)].conns {
			if c.wire == w && c.other != nil {
				c.reset = true
				n.casualties++
			}
		}
	case 1:
		what = "link down"
		n.setDown(w, true)
	case 2:
		what, w.silent = "silence", [2]bool{true, true}
	case 3:
		what, w.silent[n.rng.IntN(2)] = "one-way loss", true
	case 4:
		what, w.perByte = "crawl", 20*time.Microsecond
	case 5:
		what, w.delay = "delay", time.Duration(n.rng.IntN(80))*time.Millisecond
	case 6:
		what = n.strikeFlow(w)
	default:
		what = "mend"
		n.mend(w)
	}
	return fmt.Sprint(what, " on rail", i)
}

// strikeFlow resets one flow, or stalls it for good with no word from the kernel.
func (n *simNet) strikeFlow(w *simWire) string {
	for _, c := range n.hosts[n.rng.IntN(2)].conns {
		if sink, ok := c.sink.(*conn); ok && c.wire == w && c.other != nil && sink.IsFlow() && !c.closed {
			c.reset = n.rng.IntN(2) == 0
			c.stalled = !c.reset
			n.flowFaults++
			return "a flow's failure"
		}
	}
	return "nothing"
}

func (n *simNet) setDown(w *simWire, down bool) {
	if w.down != down {
		w.down, n.hosts[0].moved, n.hosts[1].moved = down, true, true
	}
}

func (n *simNet) mend(w *simWire) {
	n.setDown(w, false)
	w.silent, w.delay, w.perByte, w.freeAt = [2]bool{}, 50*time.Microsecond, 4, [2]time.Duration{}
}
