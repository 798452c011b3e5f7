//go:build soak

package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// An injector applies faults to a fleet, and counts them by kind.
type injector struct {
	*fleet
	random          *rand.Rand
	upcoming        []int // the kinds to come, so that each gets its turn
	injected, fired []int // by kind

	round  []scenario // those still to play in this round
	rounds int
	played map[string]int // by name
}

// A fault is in force until it is healed. Once all are, it can tell whether it
// took effect.
type fault struct {
	heal  func()
	fired func() bool
}

// A link is one host's end of a rail.
type link struct{ host, rail int }

func (l link) device() string  { return lab.Device(l.rail) }
func (l link) address() string { return fmt.Sprintf("198.18.%d.%d", l.rail, l.host+1) }

// Faults that come together are injected in this order, since a replacement has
// to be introduced to ranks that are running.
var kinds = [...]struct {
	name   string
	inject func(*injector, link) fault
}{
	{"link down", (*injector).takeDown},
	{"silent one way", func(s *injector, l link) fault { return s.silence(l, false) }},
	{"silent both ways", func(s *injector, l link) fault { return s.silence(l, true) }},
	{"slow", (*injector).slow},
	{"reset", (*injector).reset},
	{"killed", (*injector).kill},
	{"stopped", (*injector).stop},
}

// linkKinds is how many kinds, from the first, touch only a link.
const linkKinds = 5

func newInjector(f *fleet) *injector {
	return &injector{
		fleet: f, random: rand.New(rand.NewPCG(*seed, 0)),
		injected: make([]int, len(kinds)), fired: make([]int, len(kinds)), played: map[string]int{},
	}
}

// injectSome holds up to three faults of different kinds for a while, and heals them.
func (s *injector) injectSome() {
	if len(s.upcoming) == 0 {
		s.upcoming = s.random.Perm(len(kinds))
	}
	chosen := s.upcoming[:min(len(s.upcoming), 1+s.random.IntN(3))]
	s.upcoming = s.upcoming[len(chosen):]
	slices.Sort(chosen)

	links := s.random.Perm(*hostCount * *railCount)
	var faults []fault
	for i, kind := range chosen {
		faults = append(faults, kinds[kind].inject(s, link{links[i] / *railCount, links[i] % *railCount}))
	}
	// These straddle the times after which a path is suspect, and is closed.
	holds := []time.Duration{20, 100, 250, 600, 1200, 2000}
	time.Sleep(holds[s.random.IntN(len(holds))] * time.Millisecond)
	for _, f := range faults {
		f.heal()
	}
	for i, kind := range chosen {
		s.count(kind, faults[i])
	}
	time.Sleep(time.Duration(s.random.IntN(400)) * time.Millisecond)
}

func (s *injector) count(kind int, healed fault) {
	s.injected[kind]++
	if healed.fired() {
		s.fired[kind]++
	}
}

// takeDown has fired if a rank on the host saw a path on the device go down.
func (s *injector) takeDown(l link) fault {
	start := time.Now()
	s.run(l.host, "ip link set %s down", l.device())
	return fault{
		heal: func() { s.run(l.host, "ip link set %s up", l.device()) },
		fired: func() bool {
			return lastDown.Run(s.ranks[l.host**ranksPerHost].Process, l.device()).After(start)
		},
	}
}

var (
	somePackets = regexp.MustCompile(`counter packets [1-9]`)
	someDelayed = regexp.MustCompile(`overlimits [1-9]`)
)

// silence drops packets where they arrive, so that no sender is told. It has
// fired if any of them was TCP's.
func (s *injector) silence(l link, bothWays bool) fault {
	table := fmt.Sprintf("inet drop%d_%d", l.host, l.rail)
	matches := map[int]string{l.host: "ip daddr " + l.address()}
	for host := range *hostCount {
		if bothWays && host != l.host {
			matches[host] = "ip saddr " + l.address()
		}
	}
	for host, match := range matches {
		s.run(host, `nft add table %[1]s ; add chain %[1]s in { type filter hook input priority 0 ; } ;
			add rule %[1]s in %[2]s meta l4proto tcp counter drop`, table, match)
	}
	var dropped bool
	return fault{
		heal: func() {
			for host := range matches {
				dropped = dropped || somePackets.MatchString(s.run(host, "nft list table %s", table))
				s.run(host, "nft delete table %s", table)
			}
		},
		fired: func() bool { return dropped },
	}
}

// slow has fired if the shaper held a packet back.
func (s *injector) slow(l link) fault {
	s.run(l.host, "tc qdisc add dev %s root tbf rate %dmbit burst 16k latency 50ms", l.device(), 1<<s.random.IntN(7))
	var delayed bool
	return fault{
		heal: func() {
			delayed = someDelayed.MatchString(s.run(l.host, "tc -s qdisc show dev %s", l.device()))
			s.run(l.host, "tc qdisc del dev %s root", l.device())
		},
		fired: func() bool { return delayed },
	}
}

// reset has fired if there was a connection to abort.
func (s *injector) reset(l link) fault {
	aborted := s.run(l.host, "ss -HKtn state established src %s", l.address())
	return fault{heal: func() {}, fired: func() bool { return strings.Contains(aborted, l.address()) }}
}

// kill replaces a rank at once. Every survivor must find the old one lost.
func (s *injector) kill(l link) fault {
	victim := s.ranks[l.host**ranksPerHost+1+s.random.IntN(*ranksPerHost-1)]
	s.check() // or what it has seen would die with it
	victim.Kill()
	s.ranks[victim.slot] = s.start(victim.slot)
	return fault{heal: func() {}, fired: func() bool {
		for _, r := range s.ranks {
			if r.slot == victim.slot {
				continue
			}
			if err := removePeer.Start(r.Process, victim.id).Err(); !errors.Is(err, fabric.ErrPeerLost) {
				s.fail(fmt.Sprintf("%v should have lost %v, but: %v", r, victim, err))
			}
		}
		return true
	}}
}

// stop has always fired, since Stop waits for the kernel to say so.
func (s *injector) stop(l link) fault {
	r := s.ranks[l.host**ranksPerHost+s.random.IntN(*ranksPerHost)]
	r.Stop()
	return fault{heal: r.Resume, fired: func() bool { return true }}
}

func (s *injector) total() (sum int) {
	for _, count := range s.fired {
		sum += count
	}
	return sum
}

// checkCounts prints the counts, and fails if too few faults took effect.
func (s *injector) checkCounts() {
	fmt.Printf("%d faults fired:\n", s.total())
	for i, kind := range kinds {
		fmt.Printf("  %-16s %d of %d\n", kind.name, s.fired[i], s.injected[i])
		assert.Positive(s.t, s.fired[i], "no fault of this kind fired: %s", kind.name)
	}
	fmt.Println("scenarios played:", s.played)
	assert.GreaterOrEqual(s.t, s.total(), int(*duration/faultEvery), "too few faults fired")
}
