package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/setting/bytesize"
)

// A Test is a way of measuring.
type Test string

// The tests. The zero Test stands for Latency and Bandwidth.
const (
	Latency   Test = "lat" // a ping-pong of blocking calls
	Bandwidth Test = "bw"  // a window of posted sends, and then a one-byte reply

	// Each of these times blocking calls, and then a window of them.
	Read   Test = "read"
	Write  Test = "write"
	Atomic Test = "atomic"
)

// Limits and defaults of a Plan.
const (
	DefaultWindow = 64
	MaxWindow     = 1 << 16
)

var defaultSizes = []int{8, 64, 512, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20}

// A Plan says what to measure. A field that one side leaves at its zero value
// comes from the other side, and then from a default.
type Plan struct {
	Test   Test
	Sizes  []int
	Iters  int // round trips, or messages rounded up to whole windows; by default, as many as fill a set time
	Window int
	Verify bool // give every message its own contents, and check every byte
	Rotate bool // use more buffers than a cache holds, and read what arrives

	Register bool // keep the buffers of messages in regions
}

// merge gives the same plan whichever side calls it.
func (p Plan) merge(other Plan) (Plan, error) {
	merged := Plan{Sizes: p.Sizes, Verify: p.Verify || other.Verify, Rotate: p.Rotate || other.Rotate, Register: p.Register || other.Register}
	var problems [4]error
	merged.Test, problems[0] = either("the test", p.Test, other.Test)
	merged.Iters, problems[1] = either("--iters", p.Iters, other.Iters)
	merged.Window, problems[2] = either("--window", p.Window, other.Window)
	switch {
	case len(p.Sizes) == 0:
		merged.Sizes = other.Sizes
	case len(other.Sizes) > 0 && !slices.Equal(p.Sizes, other.Sizes):
		problems[3] = disagreement("--size", p.Sizes, other.Sizes)
	}
	return merged.withDefaults(), errors.Join(problems[:]...)
}

func either[T comparable](what string, ours, theirs T) (T, error) {
	var unset T
	if ours != unset && theirs != unset && ours != theirs {
		return unset, disagreement(what, ours, theirs)
	}
	return cmp.Or(ours, theirs), nil
}

func disagreement[T any](what string, ours, theirs T) error {
	return fmt.Errorf("%s is %v here and %v on the other side; give it on one side only", what, ours, theirs)
}

func (p Plan) withDefaults() Plan {
	p.Window = cmp.Or(p.Window, DefaultWindow)
	if len(p.Sizes) == 0 {
		p.Sizes = defaultSizes
		if p.Test == Atomic {
			p.Sizes = []int{wordSize}
		}
	}
	return p
}

// Check reports why this host cannot carry out the plan.
func (p Plan) Check() error {
	p = p.withDefaults()
	switch {
	case p.Test != "" && p.Test != Latency && p.Test != Bandwidth && !p.oneSided():
		return fmt.Errorf("there is no test %q; choose lat, bw, read, write or atomic, or none for lat and bw", p.Test)
	case p.Test == Atomic && !slices.Equal(p.Sizes, []int{wordSize}):
		return errors.New("an atomic is always 8 bytes; leave out --size")
	case p.Rotate && (p.Verify || p.oneSided()):
		return errors.New("--rotate goes with lat or bw, and not with --verify")
	case p.Register && (p.Verify || p.Rotate || p.oneSided()):
		return errors.New("--register goes with lat or bw, and not with --verify or --rotate")
	case p.Iters < 0 || slices.Min(p.Sizes) < 0:
		return errors.New("--iters and --size cannot be negative")
	case p.Window < 1 || p.Window > MaxWindow:
		return fmt.Errorf("--window is %d; choose from 1 to %d", p.Window, MaxWindow)
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return fmt.Errorf("find the size of memory: %w", err)
	}
	// Both sides may be on this host, and each has a buffer or two to spare.
	buffers := 2 * (p.slots() + 2)
	if largest := slices.Max(p.Sizes); uint64(largest) > system.Totalram*uint64(system.Unit)/uint64(buffers) {
		return fmt.Errorf("%d buffers of %s do not fit in memory; lower --size, or with --verify or --rotate lower --window",
			buffers, bytesize.Format(largest))
	}
	return nil
}

func (p Plan) oneSided() bool { return p.Test == Read || p.Test == Write || p.Test == Atomic }

func (p Plan) includes(test Test) bool { return p.Test == "" || p.Test == test || p.oneSided() }

// slots is how many messages in flight need a buffer of their own.
func (p Plan) slots() int {
	if (p.Verify || p.Rotate) && p.includes(Bandwidth) {
		return p.Window
	}
	return 1
}
