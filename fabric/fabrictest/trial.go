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

// A trial is one run of a rule's check: the little of testing.T that the rules
// need, with a deadline. Unlike testing.T, any of its goroutines may fail it.
type trial struct {
	*suite
	*verdict
	label    string     // says which part of a rule this is
	random   *rand.Rand // for the trial's first goroutine only
	spawned  sync.WaitGroup
	cleanups []func()
	parties  []*party
	evidence []func() string // guarded by mu
}

// A verdict is shared by a trial and its parts.
type verdict struct {
	ctx  context.Context // ends at the deadline or the first failure
	stop context.CancelFunc

	number   uint64 // the same in both processes
	shelf    shelf
	returned bufferQueue
	crossed  atomic.Bool // it has an end in the far process

	mu               sync.Mutex // guards failure and skipped
	failure, skipped string
}

func (s *suite) newTrial(number uint64) *trial {
	t := &trial{suite: s, verdict: &verdict{number: number}}
	t.ctx, t.stop = context.WithTimeout(context.Background(), s.deadline)
	if s.control != nil {
		s.control.trial.Store(t)
	}
	return t
}

// try runs a check. If that hangs, try reports it and leaves it behind.
func (s *suite) try(check func(*trial)) (failure, skipped string, crossed bool) {
	s.trials++
	t := s.newTrial(s.trials)
	defer t.stop()
	grace := min(s.deadline, 10*time.Second)
	run := func() { t.part("", check) }
	var lost <-chan struct{}
	if s.control != nil {
		// A far process that has stopped is to be named as the cause.
		grace, run = s.patience()*3/2, func() { t.inBoth(check) }
		lost = s.control.ctx.Done()
	}
	select {
	case <-t.spawn(run):
	case <-lost: // its peers here may take the whole peer timeout to close
		t.flagf("lost the far process")
	case <-time.After(s.deadline + grace):
		t.flagf("a call has not returned, long after the deadline:\n%s", t.stacks())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure, t.skipped, t.crossed.Load()
}

func (t *trial) stacks() string {
	var all []string
	for _, p := range t.places() {
		stacks, _ := listStacks.try(p.itself(), none{}) // a process that is lost has none to show
		all = append(all, stacks)
	}
	return strings.Join(all, "\nand in the far process:\n")
}

// part runs check with cleanups of its own, and returns once they have run.
func (t *trial) part(label string, check func(*trial)) {
	part := &trial{suite: t.suite, verdict: t.verdict, label: t.label, random: rand.New(rand.NewPCG(t.seed, 0))}
	if label != "" {
		part.label += label + ": "
	}
	part.spawn(func() { check(part) })
	part.spawned.Wait()
	for _, cleanup := range slices.Backward(part.cleanups) {
		part.spawn(cleanup)
		part.spawned.Wait()
	}
}

// spawn runs f in a goroutine, which the trial awaits before it cleans up.
func (t *trial) spawn(f func()) (done <-chan struct{}) {
	finished := make(chan struct{})
	t.spawned.Add(1)
	go func() {
		defer t.spawned.Done()
		defer close(finished)
		defer t.catchPanic()
		f()
	}()
	return finished
}

// catchPanic is to be deferred.
func (t *trial) catchPanic() {
	if cause := recover(); cause != nil {
		t.flagf("panic: %v\n%s", cause, debug.Stack())
	}
}

// together runs f(0) to f(n-1) at once, and waits for them.
func (t *trial) together(n int, f func(i int)) {
	var all []<-chan struct{}
	for i := range n {
		all = append(all, t.spawn(func() { f(i) }))
	}
	for _, done := range all {
		<-done
	}
	t.exitIfDecided()
}

// cleanup is for the trial's first goroutine only.
func (t *trial) cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// onFailure adds evidence to the report, should this part of the trial fail.
func (t *trial) onFailure(describe func() string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.evidence = append(t.evidence, describe)
}

// flagf fails the trial but returns, as a provider's callback must. Only the first
// failure is kept, since the others follow from it.
func (t *trial) flagf(format string, args ...any) {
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

func (t *trial) failureSoFar() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}

func (t *trial) failf(format string, args ...any) {
	t.flagf(format, args...)
	runtime.Goexit()
}

func (t *trial) skipf(format string, args ...any) {
	t.mu.Lock()
	t.skipped = fmt.Sprintf(format, args...)
	t.mu.Unlock()
	t.stop()
	runtime.Goexit()
}

func (t *trial) exitIfDecided() {
	t.mu.Lock()
	decided := t.failure != "" || t.skipped != ""
	t.mu.Unlock()
	if decided {
		runtime.Goexit()
	}
}

func (t *trial) require(holds bool, format string, args ...any) {
	if !holds {
		t.failf(format, args...)
	}
}

func (t *trial) ok(err error, what string) {
	if err != nil {
		t.failf("%s: %v", what, err)
	}
}

func (t *trial) is(err, want error, what string) {
	if !errors.Is(err, want) {
		t.failf("%s gave %v, want %q", what, err, want)
	}
}

// inTime fails the trial if it is too late to go on waiting.
func (t *trial) inTime(awaited string) {
	if t.ctx.Err() != nil {
		t.failf("gave up waiting for %s", awaited)
	}
}

// eventually waits for a state that no event announces.
func (t *trial) eventually(what string, holds func() bool) {
	for !holds() {
		t.inTime(what)
		time.Sleep(time.Millisecond)
	}
}

func (t *trial) await(what string, done <-chan struct{}) {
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
		if file != self && filepath.Base(file) != "procedure.go" && filepath.Dir(file) == filepath.Dir(self) {
			lines = append(lines, fmt.Sprintf("%s:%d", filepath.Base(file), line))
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return "\nfrom: " + strings.Join(lines, " < ")
}
