package fabrictest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A rule is one requirement, and the function that checks it.
type rule struct {
	name      string
	statement string
	check     func(*testCase)
}

// contractRules drive a provider directly. promiseRules drive it through package
// fabric. In each, a rule comes before those that rely on it, so that the first
// failure is the one to read.
var (
	contractRules = slices.Concat(portRules, dialRules, frameRules, pollRules, hangUpRules, lendRules, directRules, writeRules)
	promiseRules  = slices.Concat(deliveryRules, matchRules, requestRules, cancelRules, partRules, connectRules,
		lifetimeRules, drainRules, budgetRules, discardRules, authRules, resourceRules, accessRules, notifyRules, refusalRules, interruptRules, failoverRules)
)

// Run checks p against every rule, each in a subtest of that rule's name. It
// opens p many times over, and connects those ports to each other: within this
// process, unless [BetweenProcesses] or [Between] is given.
//
// Some rules count the goroutines, descriptors and allocations of the whole
// process, so Run must not be in parallel with other tests.
func Run(t *testing.T, p provider.Provider, options ...Option) {
	t.Helper()
	s := newSuite(p, options)
	s.slow = s.slow || testing.Short()
	if s.wantsChild {
		if os.Getenv(childVariable) != "" {
			serveParent(t, p)
		}
		s.startChild(t)
	}
	defer s.connect()()
	for _, r := range s.rules() {
		t.Run(r.name, func(t *testing.T) {
			switch result := s.check(r); {
			case result.Err != nil:
				t.Error(result.Err)
			case result.Skipped != "":
				t.Skip(result.Skipped)
			}
		})
	}
}

// Check is [Run] for a program. It checks each rule as its result is asked for.
func Check(p provider.Provider, options ...Option) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		s := newSuite(p, options)
		if s.wantsChild {
			yield(Result{Rule: "options", Err: errors.New("BetweenProcesses needs Run; give Check the option Between")})
			return
		}
		defer s.connect()()
		for _, r := range s.rules() {
			if !yield(s.check(r)) {
				return
			}
		}
	}
}

// Rules lists the names of the rules that [Check] would give results for.
func Rules(options ...Option) (names []string) {
	for _, r := range newSuite(nil, options).selected() {
		names = append(names, r.name)
	}
	return names
}

// A Result is the outcome of one rule.
type Result struct {
	Rule      string // its name, such as "frames/exactly-once"
	Statement string // the rule in a sentence
	Err       error  // how it was broken, or nil
	Skipped   string // why it was not checked, or empty

	// Crossed says that the rule had ends in two processes. With [Between], a rule
	// that has only one end runs in each process in turn instead.
	Crossed bool
}

// An Option adjusts [Run] or [Check].
type Option func(*suite)

// Only selects the rules whose names start with one of the prefixes.
func Only(prefixes ...string) Option { return func(s *suite) { s.only = prefixes } }

// Deadline is how long one rule may take before it counts as broken. The default
// is 30 seconds.
func Deadline(d time.Duration) Option { return func(s *suite) { s.deadline = d } }

// Seed varies the sizes and timings that the rules pick. The default is 1.
func Seed(seed uint64) Option { return func(s *suite) { s.seed = seed } }

// MayAllocate excuses a provider that allocates for each message.
func MayAllocate() Option { return func(s *suite) { s.mayAllocate = true } }

// SlowMedium is for a medium that is far slower than real ones, such as an emulated
// adapter. Every rule makes every check, but races are run a third as often, and a
// sweep of faults visits every third frame, from one that [Seed] picks. With go test
// -short, [Run] does the same.
func SlowMedium() Option { return func(s *suite) { s.slow = true } }

const defaultDeadline = 30 * time.Second

type suite struct {
	provider    provider.Provider
	only        []string
	deadline    time.Duration
	seed        uint64
	mayAllocate bool
	slow        bool
	wantsChild  bool
	conn        io.ReadWriteCloser // to the other process, if there is one

	control  *control                 // over conn
	current  atomic.Pointer[testCase] // which calls from the other process belong to
	serving  bool                     // this is the far process
	twoHosts bool                     // the two are on different hosts
	lost     bool                     // a rule has reported the far process lost

	cases      uint64
	node       provider.ID // of every port
	brokenRule string      // the first rule of the contract that was broken
}

func newSuite(p provider.Provider, options []Option) *suite {
	s := &suite{provider: p, only: []string{""}, deadline: defaultDeadline, seed: 1}
	_, _ = rand.Read(s.node[:]) // it never fails
	for _, option := range options {
		option(s)
	}
	return s
}

// repeats is how often to run what a real medium runs n times.
func (s *suite) repeats(n int) int {
	if s.slow {
		return n / 3
	}
	return n
}

func (s *suite) selected() []rule {
	return slices.DeleteFunc(slices.Concat(contractRules, promiseRules), func(r rule) bool {
		return !slices.ContainsFunc(s.only, func(prefix string) bool { return strings.HasPrefix(r.name, prefix) })
	})
}

func (s *suite) rules() []rule {
	rules := s.selected()
	if len(rules) == 0 {
		// A misspelt name must not look like a pass.
		return []rule{{"options", "Only selects a rule.", func(t *testCase) { t.failf("none starts with any of %q", s.only) }}}
	}
	return rules
}

func (s *suite) check(r rule) Result {
	result := Result{Rule: r.name, Statement: r.statement}
	contractual := slices.ContainsFunc(contractRules, func(c rule) bool { return c.name == r.name })
	switch {
	case s.lost:
		result.Skipped = "the far process is lost"
		return result
	case !contractual && s.brokenRule != "":
		// The engine trusts its providers, so these would only fail obscurely.
		result.Skipped = "the provider breaks " + s.brokenRule
		return result
	}
	failure, skipped, crossed := s.try(r.check)
	if s.control != nil && !crossed && failure == "" && skipped == "" {
		failure, _, _ = s.try(func(t *testCase) { checkAlone(t.far(), r.name) })
	}
	if failure == "" {
		result.Skipped, result.Crossed = skipped, crossed && skipped == ""
		return result
	}
	result.Crossed = crossed
	if s.control != nil && s.control.err() != nil {
		// Its connections may have failed first, but the lost process is the cause.
		s.lost = true
		result.Err = fmt.Errorf("%s: lost the far process during %s: %w", s.provider.Name(), r.name, s.control.err())
		return result
	}
	result.Err = fmt.Errorf("%s breaks %s (seed %d)\nrule: %s\nseen: %s", s.provider.Name(), r.name, s.seed, r.statement, failure)
	if contractual && s.brokenRule == "" {
		s.brokenRule = r.name
	}
	return result
}
