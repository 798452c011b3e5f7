package fabrictest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A Fault is something that goes wrong with a rail.
type Fault uint8

const (
	// Reset ends every connection on the rail. New ones work.
	Reset Fault = iota
	// SilenceForward holds up, with no error, all that an endpoint sends to one
	// that was opened after it. New dials on the rail get no answer.
	SilenceForward
	// SilenceBackward is SilenceForward in the other direction.
	SilenceBackward
	// Silence is SilenceForward and SilenceBackward together.
	Silence
	// LinkDown ends every connection on the rail, and takes it out of Port.Rails.
	LinkDown
)

// String names the fault in words.
func (f Fault) String() string {
	names := [...]string{"reset", "forward silence", "backward silence", "silence", "link down"}
	if int(f) >= len(names) {
		return fmt.Sprintf("Fault(%d)", f)
	}
	return names[f]
}

// AnyRail stands for every device where a method of [Faulty] takes a name.
const AnyRail = ""

var (
	errReset    = errors.New("injected reset")
	errLinkDown = errors.New("injected link down")
	errCrashed  = fmt.Errorf("injected crash: %w", provider.ErrGone)
)

// Faulty is a provider whose rails fail on demand. It has the name and the
// abilities of the one it wraps, and its connections are always Probers.
//
// Both ends of a connection must be opened with the same Faulty. A connection is
// on the rail of the device that dialled it. Direct reads and writes are not
// frames: they are neither counted nor silenced. A Faulty is safe for any number
// of goroutines.
type Faulty struct {
	inner         provider.Provider
	allowLossless bool // for crashes, which any medium can suffer

	mu       sync.Mutex  // guards these fields, and every faultyRail and link
	ports    []portState // in the order opened, which tells forward from backward
	rails    map[string]*faultyRail
	links    map[uint64]*link
	lastLink uint64
	triggers []trigger
	frames   int
	fired    int
}

type faultyRail struct {
	device            string
	frames            int
	forward, backward bool // silent
	down              bool
	breaks            int   // a link dialled before the latest is broken
	brokenBy          error // the latest
}

// A trigger is a fault that waits for its frame.
type trigger struct {
	fault  Fault
	device string
	frame  int
}

// NewFaulty wraps p, which must not be Lossless: such a medium has no faults to
// survive, and Open says so.
func NewFaulty(p provider.Provider) *Faulty {
	return &Faulty{inner: p, rails: map[string]*faultyRail{}, links: map[uint64]*link{}}
}

// Name is that of the wrapped provider.
func (f *Faulty) Name() string { return f.inner.Name() }

// Open opens the wrapped provider.
func (f *Faulty) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	return faultyProvider{f.inner, f, f.allowLossless}.Open(host, options)
}

// Inject fires a fault on a device's rail now.
func (f *Faulty) Inject(fault Fault, device string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, rail := range f.railsNamed(device) {
		f.fire(fault, rail)
	}
}

// InjectAt fires a fault once, at the frame with this number, which is the first
// to suffer it. Frames are numbered from zero over both directions of the
// device's rail. With [AnyRail] they are numbered over all rails, and the fault
// strikes the one that carries that frame.
func (f *Faulty) InjectAt(fault Fault, device string, frame int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.triggers = append(f.triggers, trigger{fault, device, frame})
}

// Mend brings a device's rail back. As with TCP, a connection that was silenced
// and is still open delivers all that was held up.
func (f *Faulty) Mend(device string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, rail := range f.railsNamed(device) {
		rail.forward, rail.backward, rail.down = false, false, false
	}
	f.signalAll()
}

// Frames counts the frames sent so far, on all rails.
func (f *Faulty) Frames() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.frames
}

// Fired counts the faults that have struck a rail. A test that leaves it at zero
// has proven nothing.
func (f *Faulty) Fired() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.fired
}

// crash cuts off the port that was opened nth, as if its process had died.
func (f *Faulty) crash(nth int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ports[nth].crashed = true
	f.signalAll()
}

// The methods from here on need mu held.

func (f *Faulty) rail(device string) *faultyRail {
	if f.rails[device] == nil {
		f.rails[device] = &faultyRail{device: device}
	}
	return f.rails[device]
}

func (f *Faulty) railsNamed(device string) []*faultyRail {
	if device != AnyRail {
		return []*faultyRail{f.rail(device)}
	}
	return slices.Collect(maps.Values(f.rails))
}

// fireDue fires the triggers that were waiting for the rail's next frame.
func (f *Faulty) fireDue(rail *faultyRail) {
	f.triggers = slices.DeleteFunc(f.triggers, func(t trigger) bool {
		due := t.device == AnyRail && f.frames >= t.frame || t.device == rail.device && rail.frames >= t.frame
		if due {
			f.fire(t.fault, rail)
		}
		return due
	})
}

func (f *Faulty) fire(fault Fault, rail *faultyRail) {
	switch fault {
	case Reset:
		rail.breaks, rail.brokenBy = rail.breaks+1, errReset
	case LinkDown:
		rail.breaks, rail.brokenBy, rail.down = rail.breaks+1, errLinkDown, true
	case SilenceForward:
		rail.forward = true
	case SilenceBackward:
		rail.backward = true
	case Silence:
		rail.forward, rail.backward = true, true
	}
	f.fired++
	f.signalAll()
}

func (f *Faulty) signalAll() {
	for _, port := range f.ports {
		port.signal()
	}
}
