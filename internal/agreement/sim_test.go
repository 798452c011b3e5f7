package agreement

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the simulation")
	seedCount = flag.Uint64("seeds", 20_000, "how many seeds to run")
)

// A sim runs one agreement, with its events in an order that the seed picks. A member may die
// between any two sends. Its messages then arrive or not, before or after the news of its death.
type sim struct {
	random   *rand.Rand
	nodes    []*node
	links    [][][]Message // by sender and receiver
	cut      [][]bool      // the two live, and are reported gone to each other
	messages int
	seen     map[string]int // how often each case of interest arose
}

type node struct {
	*Member
	sim      *sim
	watched  []bool
	prepared []Set

	dead      bool
	sendsLeft int  // it dies in place of the send after these; negative for never
	leaves    bool // it is gone as soon as it has decided
	decided   Set  // while it lived
}

func newSim(seed uint64, size int, seen map[string]int) *sim {
	s := &sim{random: rand.New(rand.NewPCG(seed, 1)), seen: seen}
	for me := range size {
		n := &node{sim: s, watched: make([]bool, size), sendsLeft: -1}
		n.Member = New(n, me, size)
		s.nodes, s.links, s.cut = append(s.nodes, n), append(s.links, make([][]Message, size)), append(s.cut, make([]bool, size))
	}
	return s
}

func (n *node) Send(to int, m Message) {
	if n.sendsLeft == 0 && !n.dead {
		n.dead = true
		n.sim.seen[fmt.Sprint("death before a message of kind ", m.Kind)]++
	}
	n.sendsLeft--
	if !n.dead {
		n.sim.messages++
		n.sim.links[n.me][to] = append(n.sim.links[n.me][to], m)
	}
}

func (n *node) Watch(member int) { n.watched[member] = true }
func (n *node) Prepare(set Set)  { n.prepared = append(n.prepared, set) }

// events lists what can happen next at this node.
func (n *node) events() (events []func()) {
	if !n.started {
		events = append(events, n.Start)
	}
	for from, sender := range n.sim.nodes {
		link, lost := &n.sim.links[from][n.me], sender.dead || n.sim.cut[from][n.me]
		if len(*link) > 0 {
			events = append(events, func() {
				m := (*link)[0]
				*link = (*link)[1:]
				if lost && n.sim.random.IntN(3) == 0 {
					*link, n.sim.cut[from][n.me] = nil, true // and nothing more arrives
					return
				}
				if n.decided != nil && m.Kind == ask {
					n.sim.seen["a new coordinator asks a member that has decided"]++
				}
				n.Receive(from, m)
			})
		}
		// Only a watcher is sure to be told, but any member may find out.
		if lost && !n.others[from].gone && (n.watched[from] || n.sim.random.IntN(20) == 0) {
			events = append(events, func() { n.Gone(from) })
		}
	}
	return events
}

// run goes on until nothing can happen, and calls disturb before every step.
func (s *sim) run(disturb func(), onDecision func(*node)) {
	for {
		disturb()
		var n *node
		var events []func()
		for _, i := range s.random.Perm(len(s.nodes)) {
			if n = s.nodes[i]; !n.dead {
				events = n.events()
			}
			if events != nil {
				break
			}
		}
		if events == nil {
			return
		}
		events[s.random.IntN(len(events))]()
		if !n.dead && n.decided == nil && n.Decision() != nil {
			n.decided, n.dead = n.Decision(), n.leaves
			onDecision(n)
		}
	}
}

func (s *sim) pick() *node { return s.nodes[s.random.IntN(len(s.nodes))] }

func (s *sim) planDeaths() {
	for _, n := range s.nodes {
		switch s.random.IntN(4) {
		case 0:
			n.sendsLeft = s.random.IntN(3 * len(s.nodes))
		case 1:
			n.leaves = true
		}
	}
}

func (s *sim) killSometimes() {
	if s.random.IntN(8*len(s.nodes)) == 0 {
		s.pick().dead = true
	}
}

func onEachSeed(t *testing.T, test func(s *sim, must func(bool, string))) (seen map[string]int) {
	seen = map[string]int{}
	count := *seedCount
	if testing.Short() {
		count /= 10
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		test(newSim(seed, 2+int(seed%8), seen), func(holds bool, rule string) {
			if !holds {
				t.Fatalf("-seed=%d -seeds=1: it does not hold that %s", seed, rule)
			}
		})
	}
	return seen
}

func TestAllDecideAlikeWhoeverDiesAndWhenever(t *testing.T) {
	seen := onEachSeed(t, func(s *sim, must func(bool, string)) {
		s.planDeaths()
		var first Set
		s.run(s.killSometimes, func(decider *node) {
			if first == nil {
				first = decider.decided
			}
			must(bytes.Equal(first, decider.decided), "all decide alike, also those that die later")
			for _, n := range s.nodes {
				included := first.Has(n.me)
				must(included || n.dead && n.decided == nil, "every survivor is in the decision")
				must(!included || n.started, "only those that started are in it")
				must(n.dead || slices.ContainsFunc(n.prepared, func(set Set) bool { return bytes.Equal(set, first) }), "every survivor has prepared it")
			}
		})
		for _, n := range s.nodes {
			must(n.dead || n.decided != nil, "every survivor decides")
			if n.decided != nil && !bytes.Equal(n.prepared[0], n.decided) {
				s.seen["a member decides other than it first accepted"]++
			}
			if n.decided != nil && n.coordinator > 1 {
				s.seen["a third coordinator"]++
			}
		}
	})
	if *seedCount >= 10_000 {
		assert.Len(t, seen, int(decide)+3, "every case should have arisen: %v", seen)
	}
}

func TestNobodyHangsWhenLiveMembersLoseEachOther(t *testing.T) {
	seen := onEachSeed(t, func(s *sim, must func(bool, string)) {
		s.planDeaths()
		s.run(func() {
			s.killSometimes()
			if a, b := s.pick().me, s.pick().me; a != b && s.random.IntN(10) == 0 {
				s.cut[a][b], s.cut[b][a] = true, true
			}
		}, func(n *node) {
			if !n.decided.Has(n.me) {
				s.seen["left out"]++
			}
		})
		for _, n := range s.nodes {
			must(n.dead || n.decided != nil, "every survivor decides")
		}
	})
	if *seedCount >= 10_000 {
		assert.Positive(t, seen["left out"])
	}
}

func TestMessagesGrowLinearly(t *testing.T) {
	const size = 100
	s := newSim(1, size, nil)
	s.run(func() {}, func(n *node) { assert.Len(t, n.decided.Members(), size) })
	assert.Equal(t, 5*(size-1), s.messages)
}

// FuzzReceive checks that no messages make a member use one that is not in the group.
func FuzzReceive(f *testing.F) {
	f.Add(byte(9), byte(1), []byte{0, byte(propose), 2, 0xff, 1, 0, byte(decide), 2, 0xff, 3})
	f.Add(byte(1), byte(0), []byte{1, byte(join), 0, 1, byte(accept), 0})
	f.Fuzz(func(t *testing.T, others, me byte, script []byte) {
		size := 1 + int(others%32)
		n := newSim(0, size, nil).nodes[int(me)%size]
		n.Start()
		for len(script) >= 3 {
			from, kind, length := int(script[0])%size, Kind(script[1]), min(int(script[2]), len(script)-3)
			if kind == 0 {
				n.Gone(from)
			}
			n.Receive(from, Message{kind, script[3:][:length]})
			script = script[3+length:]
		}
		for _, set := range append(n.prepared, n.Decision()) {
			for _, member := range set.Members() {
				require.Less(t, member, size)
			}
		}
	})
}
