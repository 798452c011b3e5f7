package fabrictest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
)

// MemoryOptions shape the network that [NewMemory] makes.
type MemoryOptions struct {
	// Rails is how many devices each endpoint has, named mem0, mem1 and so on.
	// Each reaches only its namesakes. The default is one.
	Rails int

	// Queue is how many frames a connection holds each way. The default is 16.
	Queue int

	// Reorder, unless zero, seeds a shuffle of the frames that are in flight.
	Reorder uint64

	// Lossless makes the network like shared memory: it never reorders, and what
	// was sent outlives the sender. Otherwise Close drops the frames in flight.
	Lossless bool

	// Direct lets connections read and write the other side's memory, as RDMA does.
	// A write that is recalled still lands, unless its key is revoked first.
	Direct bool
}

// NewMemory returns a provider named "memory". It joins the endpoints of this
// process that were opened with this very value.
func NewMemory(options MemoryOptions) provider.Provider {
	options.Rails = cmp.Or(options.Rails, 1)
	options.Queue = cmp.Or(options.Queue, 16)
	return &memory{options: options, listeners: map[string]*memoryPort{}}
}

type memory struct {
	options MemoryOptions

	// The engine serialises the calls on one port, but not those on two. So mu
	// guards all that ports share: these fields, and those marked in the others.
	mu        sync.Mutex
	opened    uint32
	listeners map[string]*memoryPort // by Rail.Addr
}

func (m *memory) Name() string { return "memory" }

func (m *memory) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.opened++
	port := &memoryPort{network: m, host: host}
	if m.options.Reorder != 0 && !m.options.Lossless {
		port.shuffler = rand.New(rand.NewPCG(m.options.Reorder, uint64(m.opened)))
	}
	for device := range m.options.Rails {
		if rail := memoryRail(device, m.opened); rail.In(options.Rails) {
			port.rails = append(port.rails, rail)
			m.listeners[rail.Addr] = port
		}
	}
	if len(port.rails) == 0 {
		return nil, fmt.Errorf("the rail list %q names no memory device", options.Rails)
	}
	return port, nil
}

// memoryRail puts each device on a subnet of its own, which is how the engine
// knows the pairs to try first. No packet is ever sent to these addresses.
func memoryRail(device int, port uint32) provider.Rail {
	subnet := fmt.Sprintf("2001:db8:%x::%x:%x/64", device, port>>16, uint16(port))
	return provider.Rail{
		Device: fmt.Sprintf("mem%d", device),
		Addr:   fmt.Sprintf("mem%d/%d", device, port),
		Subnet: netip.MustParsePrefix(subnet),
	}
}

type memoryPort struct {
	network  *memory
	host     provider.Host
	rails    []provider.Rail
	shuffler *rand.Rand // nil keeps frames in order
	conns    []*memoryConn
	backlog  []*memoryConn // not yet accepted; guarded by network.mu

	pending atomic.Bool // Poll has work
	armed   atomic.Bool // the engine may be asleep
}

func (p *memoryPort) Traits() provider.Traits {
	traits := provider.Traits{Class: provider.Socket, MaxBody: 16 << 10}
	if p.network.options.Lossless {
		traits.Class, traits.Lossless = provider.Memory, true
	}
	return traits
}

func (p *memoryPort) Rails() []provider.Rail { return p.rails }

func (p *memoryPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	if local.Device != remote.Device {
		return nil, fmt.Errorf("no route from %s to %q", local.Device, remote.Device)
	}
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	listener := p.network.listeners[remote.Addr]
	if listener == nil {
		return nil, fmt.Errorf("dial %q: %w", remote.Addr, provider.ErrGone)
	}
	ours := &memoryConn{port: p, sink: sink, owesUp: true}
	theirs := &memoryConn{port: listener, other: ours}
	ours.other = theirs
	p.conns = append(p.conns, ours)
	listener.backlog = append(listener.backlog, theirs)
	listener.signal()
	p.signal() // even Up has to wait for Poll
	return ours.withOptional(), nil
}

// signal publishes work and then looks for a sleeper. Arm does the same in the
// opposite order, so at least one of them sees the other and no wake-up is lost.
func (p *memoryPort) signal() {
	p.pending.Store(true)
	if p.armed.Swap(false) {
		p.host.Wake()
	}
}

func (p *memoryPort) Arm() (fd int, idle bool) {
	p.armed.Store(true)
	return -1, !p.pending.Load()
}

func (p *memoryPort) Poll(bool) (busy bool) {
	p.armed.Store(false)
	if !p.pending.Swap(false) {
		return false
	}
	for _, c := range p.takeBacklog() {
		p.conns = append(p.conns, c)
		c.sink = p.host.Accept(c.withOptional())
	}
	p.conns = slices.DeleteFunc(p.conns, func(c *memoryConn) bool { return c.finished && len(c.transfers) == 0 })
	for _, c := range p.conns {
		if !c.finished {
			c.poll()
		}
		c.advance()
	}
	return true
}

func (p *memoryPort) takeBacklog() []*memoryConn {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	backlog := p.backlog
	p.backlog = nil
	return backlog
}

func (p *memoryPort) Close() error {
	p.armed.Store(false)
	p.network.mu.Lock()
	for _, rail := range p.rails {
		delete(p.network.listeners, rail.Addr)
	}
	p.network.mu.Unlock()
	// The engine never saw these, so the port closes them.
	for _, c := range p.takeBacklog() {
		c.Close()
	}
	return nil
}
