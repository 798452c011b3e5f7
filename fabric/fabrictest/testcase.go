package fabrictest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A testCase is one run of a rule's check. It has the parts of testing.T that the
// rules need, with a deadline. Unlike testing.T, any of its goroutines may fail it.
type testCase struct {
	*suite
	*caseState
	label     string     // says which part of a rule this is
	random    *rand.Rand // for the test case's first goroutine only
	spawned   sync.WaitGroup
	cleanups  []func()
	endpoints []*endpoint
	evidence  []func() string // goes in the report, should this subtest fail; guarded by mu
}

// A caseState is shared by a test case and its subtests.
type caseState struct {
	ctx  context.Context // ends at the deadline or the first failure
	stop context.CancelFunc

	number   uint64 // the same in both processes
	objects  objectTable
	released bufferQueue
	crossed  atomic.Bool // it has an end in the far process

	mu               sync.Mutex // guards failure and skipped
	failure, skipped string
}

func (s *suite) newCase(number uint64) *testCase {
	t := &testCase{suite: s, caseState: &caseState{number: number, objects: objectTable{ids: map[any]uint64{}}}}
	t.ctx, t.stop = context.WithTimeout(context.Background(), s.deadline)
	if s.control != nil {
		s.current.Store(t)
	}
	return t
}

// try runs a check. If that hangs, try reports it and abandons its goroutines.
func (s *suite) try(check func(*testCase)) (failure, skipped string, crossed bool) {
	s.cases++
	t := s.newCase(s.cases)
	defer t.stop()
	grace := min(s.deadline, 10*time.Second)
	run := func() { t.subtest("", check) }
	var lost <-chan struct{}
	if s.control != nil {
		// Longer than the silence limit, so that a stopped far process is named as the cause.
		grace, run = s.silenceLimit()*3/2, func() { t.inBoth(check) }
		lost = s.control.ctx.Done()
	}
	select {
	case <-t.spawn(run):
	case <-lost: // its peers here may take the whole peer timeout to close
		t.flagf("lost the far process")
	case <-time.After(s.deadline + grace):
		t.flagf("a call has not returned, long after the deadline:\n%s", t.stacks())
	}
	failure, skipped = t.verdict()
	return failure, skipped, t.crossed.Load()
}

func (t *testCase) stacks() string {
	var all []string
	for _, p := range t.processes() {
		all = append(all, listStacks(p))
	}
	return strings.Join(all, "\nand in the far process:\n")
}

// subtest runs check with cleanups of its own, and waits for them. If the test case has
// failed or been skipped by then, it ends the calling goroutine.
func (t *testCase) subtest(label string, check func(*testCase)) {
	sub := &testCase{suite: t.suite, caseState: t.caseState, label: t.label, random: rand.New(rand.NewPCG(t.seed, 0))}
	if label != "" {
		sub.label += label + ": "
	}
	sub.spawn(func() { check(sub) })
	sub.spawned.Wait()
	// Together, since after a failure one alone would linger over sends that the other
	// will never receive. The rules that care have closed them already.
	for _, p := range sub.endpoints {
		sub.spawn(func() { _ = p.Close() })
	}
	sub.spawned.Wait()
	for _, cleanup := range slices.Backward(sub.cleanups) {
		sub.spawn(cleanup)
		sub.spawned.Wait()
	}
	t.exitIfDecided()
}

// spawn runs f in a goroutine, which the test case awaits before it cleans up.
func (t *testCase) spawn(f func()) (done <-chan struct{}) {
	finished := make(chan struct{})
	t.spawned.Go(func() {
		defer close(finished)
		defer t.catchPanic()
		f()
	})
	return finished
}

// catchPanic must be deferred.
func (t *testCase) catchPanic() {
	if cause := recover(); cause != nil {
		t.flagf("panic: %v\n%s", cause, debug.Stack())
	}
}

// together runs f(0) to f(n-1) at once, and waits for them.
func (t *testCase) together(n int, f func(i int)) {
	var all []<-chan struct{}
	for i := range n {
		all = append(all, t.spawn(func() { f(i) }))
	}
	for _, done := range all {
		<-done
	}
	t.exitIfDecided()
}

// cleanup is for the test case's first goroutine only.
func (t *testCase) cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// flagf fails the test case but returns, as a provider's callback must. Only the first
// failure is kept, since the others follow from it.
func (t *testCase) flagf(format string, args ...any) {
	defer t.stop()
	t.mu.Lock()
	first, evidence := t.failure == "" && t.skipped == "", t.evidence
	if first {
		t.failure = t.label + fmt.Sprintf(format, args...) + callers()
	}
	t.mu.Unlock()
	if !first {
		return
	}
	for _, describe := range evidence {
		description := describe() // which may call the far process
		t.mu.Lock()
		t.failure += "\n" + description
		t.mu.Unlock()
	}
}

func (t *testCase) verdict() (failure, skipped string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure, t.skipped
}

func (t *testCase) failf(format string, args ...any) {
	t.flagf(format, args...)
	runtime.Goexit()
}

func (t *testCase) skipf(format string, args ...any) {
	t.mu.Lock()
	t.skipped = fmt.Sprintf(format, args...)
	t.mu.Unlock()
	t.stop()
	runtime.Goexit()
}

func (t *testCase) exitIfDecided() {
	if failure, skipped := t.verdict(); failure != "" || skipped != "" {
		runtime.Goexit()
	}
}

func (t *testCase) require(holds bool, format string, args ...any) {
	if !holds {
		t.failf(format, args...)
	}
}

func (t *testCase) ok(err error, what string) {
	if err != nil {
		t.failf("%s: %v", what, err)
	}
}

func (t *testCase) is(err, want error, what string) {
	if !errors.Is(err, want) {
		t.failf("%s gave %v, want %q", what, err, want)
	}
}

// errOf drops the first result of a call.
func errOf[T any](_ T, err error) error { return err }

// inTime fails the test case if it is too late to go on waiting.
func (t *testCase) inTime(awaited string) {
	if t.ctx.Err() != nil {
		t.failf("gave up waiting for %s", awaited)
	}
}

// eventually waits for a state that no event announces.
func (t *testCase) eventually(what string, holds func() bool) {
	for !holds() {
		t.inTime(what)
		time.Sleep(time.Millisecond)
	}
}

func (t *testCase) await(what string, done <-chan struct{}) {
	select {
	case <-done:
	case <-t.ctx.Done():
		t.inTime(what)
	}
}

// callers lists the lines of this package that led to a failure.
func callers() string {
	_, self, _, _ := runtime.Caller(0)
	var lines []string
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		if file != self && filepath.Base(file) != "remote.go" && filepath.Dir(file) == filepath.Dir(self) {
			lines = append(lines, fmt.Sprintf("%s:%d", filepath.Base(file), line))
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return "\nfrom: " + strings.Join(lines, " < ")
}
