// Package verbstest plays InfiniBand adapters inside one process, for what Soft-RoCE lacks: LIDs,
// partitions, many ports, slow commands, the cost of registering, and queues that overrun.
//
// It takes the place of package rdma's devices, so it does not test the C below them. It has no connection
// manager. A host that is not polled is a stopped process: its adapters still answer.
package verbstest

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/cm"
)

// Options are the costs of a Fabric's adapters. The zero value has none.
type Options struct {
	CommandTime time.Duration // to make, change or destroy a queue pair
	ReadRate    float64       // each adapter's, in bytes a second

	// RegistrationCost spends UCX's estimate on the caller's core: 16 µs, and 0.06 ns a byte.
	RegistrationCost bool

	// SkipPayload has reads move no bytes, as one core could not keep up with several adapters.
	SkipPayload bool

	Vendor uint32
}

// A Fabric is one subnet. A program that misuses an adapter fails its test.
type Fabric struct {
	t       testing.TB
	options Options

	mu       sync.Mutex // guards everything in the fabric
	adapters []*Adapter // by LID, less one
}

// New makes a fabric with no hosts.
func New(t testing.TB, options Options) *Fabric {
	f := &Fabric{t: t, options: options}
	t.Cleanup(func() {
		for _, a := range f.adapters {
			if count := a.Counters(); count.Regions+count.QueuePairs > 0 {
				t.Errorf("verbstest: %s was left with %+v", a.Name, count)
			}
		}
	})
	return f
}

// A Host is the adapters that one process sees.
type Host struct{ Adapters []*Adapter }

// An Adapter has one port.
type Adapter struct {
	Name string

	fabric     *Fabric
	lid        uint16
	partitions []uint16
	class      uint8
	cut        bool
	toLose     int
	wireFreeAt time.Time
	commands   int

	serial  uint32 // of queue pairs and keys
	qps     map[uint32]*qp
	regions map[uint32]*region
	devices []*device
	count   Counters
}

// Counters are an adapter's totals.
type Counters struct {
	Sends, Probes, BytesRead       int // its requests that took effect
	NotReady                       int // its sends that found no receive
	Lost                           int // its packets that went nowhere
	Registrations, BytesRegistered int
	Connections                    int // reliable queue pairs that were made ready
	Resizes                        int
	MostCommands                   int // at once

	// The latest to be used.
	Link   rdma.Link
	Access rdma.Access

	// What exists now.
	Regions, QueuePairs int
}

var hosts atomic.Int32 // since the provider knows a device by its name

// AddHost adds one whose adapters are full members of the default partition.
func (f *Fabric) AddHost(adapters int) *Host {
	f.mu.Lock()
	defer f.mu.Unlock()
	h, number := new(Host), hosts.Add(1)
	for i := range adapters {
		a := &Adapter{
			Name: fmt.Sprintf("hca%d_%d", number, i), fabric: f, lid: uint16(len(f.adapters) + 1),
			partitions: []uint16{0xffff}, qps: map[uint32]*qp{}, regions: map[uint32]*region{},
		}
		f.adapters, h.Adapters = append(f.adapters, a), append(h.Adapters, a)
	}
	return h
}

// Names lists the adapters.
func (h *Host) Names() (names []string, err error) {
	for _, a := range h.Adapters {
		names = append(names, a.Name)
	}
	return names, nil
}

// Open is [rdma.Open].
func (h *Host) Open(name string) (rdma.Device, error) {
	return h.Adapters[slices.IndexFunc(h.Adapters, func(a *Adapter) bool { return a.Name == name })].open()
}

// OpenManager fails.
func (*Host) OpenManager() (*cm.Manager, error) { return nil, errors.ErrUnsupported }

func (a *Adapter) locked() (unlock func()) {
	a.fabric.mu.Lock()
	return a.fabric.mu.Unlock
}

// Counters reads the adapter's counters.
func (a *Adapter) Counters() Counters {
	defer a.locked()()
	count := a.count
	count.Regions, count.QueuePairs = len(a.regions), len(a.qps)
	return count
}

// SetPartitions replaces the port's table, as a subnet manager does.
func (a *Adapter) SetPartitions(keys ...uint16) {
	defer a.locked()()
	a.partitions = keys
	for _, d := range a.devices {
		d.raise(rdma.Event{Kind: rdma.PortChanged})
	}
}

// SetTrafficClass is the administrator's choice, before the adapter is opened.
func (a *Adapter) SetTrafficClass(class uint8) {
	defer a.locked()()
	a.class = class
}

// SetCut loses every packet to or from the adapter, with no event, or stops doing so.
func (a *Adapter) SetCut(cut bool) {
	defer a.locked()()
	a.cut = cut
}

// LoseSend loses the adapter's next reliable send, which then goes again after its timeout.
func (a *Adapter) LoseSend() {
	defer a.locked()()
	a.toLose++
}

// LoseReceives takes buffers from each shared receive queue, and never completes them.
func (a *Adapter) LoseReceives(n int) {
	defer a.locked()()
	for _, d := range a.devices {
		for _, q := range d.queues {
			q.shared = q.shared[min(n, len(q.shared)):]
		}
	}
}

// PostedReceives counts the buffers in the shared receive queues.
func (a *Adapter) PostedReceives() (n int) {
	defer a.locked()()
	for _, d := range a.devices {
		for _, q := range d.queues {
			n += len(q.shared)
		}
	}
	return n
}

// command takes its time without the lock.
func (a *Adapter) command() {
	a.fabric.mu.Lock()
	a.commands++
	a.count.MostCommands = max(a.count.MostCommands, a.commands)
	a.fabric.mu.Unlock()
	time.Sleep(a.fabric.options.CommandTime)
	defer a.locked()()
	a.commands--
}
