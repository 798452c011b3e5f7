package efatest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	builtVariable    = "EFATEST_BUILT"
	networkVariable  = "EFATEST_NETWORK"
	instanceVariable = "EFATEST_INSTANCE"
)

// Options describe a [Network].
type Options struct {
	// Profile is that of every device; by default, [Gen2].
	Profile Profile

	// Seed draws the delays that reorder deliveries and completions. With zero
	// there are none.
	Seed uint64

	// Timeout is how long a device resends to a silent peer; by default, 200 ms.
	Timeout time.Duration
}

// A Network is a set of instances whose devices reach each other. It ends with its
// test, which fails if a program broke a rule. Goroutines may share it.
type Network struct {
	t        T
	profile  Profile
	dir, lib string

	mu                 sync.Mutex // guards the rest
	orders             io.WriteCloser
	answers            *json.Decoder
	instances, devices int
}

// New starts a network that has no instances yet.
func New(t T, options Options) *Network {
	t.Helper()
	lib, err := built()
	must(t, err)
	dir, err := os.MkdirTemp("", "efatest-") // short enough for a socket's name
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	n := &Network{t: t, profile: cmp.Or(options.Profile, Gen2), dir: dir, lib: lib}

	nic := exec.Command(filepath.Join(lib, "nic"), strings.Fields(fmt.Sprintln(
		n.profile.capabilities(), n.profile.MaxRDMA, n.profile.Release,
		options.Seed, cmp.Or(options.Timeout, 200*time.Millisecond).Nanoseconds()))...)
	nic.Dir, nic.Stderr = dir, os.Stderr
	n.orders, err = nic.StdinPipe()
	must(t, err)
	answers, err := nic.StdoutPipe()
	must(t, err)
	n.answers = json.NewDecoder(answers)
	must(t, nic.Start())
	t.Cleanup(func() {
		must(t, n.orders.Close())
		if err := nic.Wait(); err != nil {
			t.Errorf("efatest: the NIC's process failed: %v", err)
		}
		for _, violation := range n.TakeViolations() {
			t.Errorf("efatest: %s", violation)
		}
	})
	return n
}

// TakeViolations returns the rules that have been broken, which then fail no test.
func (n *Network) TakeViolations() []string {
	n.t.Helper()
	path := filepath.Join(n.dir, "violations")
	text, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return nil
	}
	must(n.t, err)
	must(n.t, os.Remove(path))
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// command has taken effect when it returns. It needs mu.
func (n *Network) command(verb string, args ...int) (answer Counters) {
	n.t.Helper()
	_, err := fmt.Fprintln(n.orders, verb, strings.Trim(fmt.Sprint(args), "[]"))
	must(n.t, err)
	must(n.t, n.answers.Decode(&answer))
	return answer
}
