package harness

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
)

// A T has the methods of testing.T that the lab needs.
type T struct {
	cleanups []func()
	failed   bool
}

// Run gives f and then each cleanup a goroutine, which Fatalf may end.
func (t *T) Run(f func()) {
	var running sync.WaitGroup
	running.Go(f)
	running.Wait()
	for _, cleanup := range slices.Backward(t.cleanups) {
		running.Go(cleanup)
		running.Wait()
	}
}

// Helper does nothing, as no line is logged.
func (t *T) Helper() {}

// Cleanup has Run call f at its end.
func (t *T) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// Failed reports whether Errorf or Fatalf has been called.
func (t *T) Failed() bool { return t.failed }

// Logf writes a line to standard error.
func (t *T) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Errorf logs a failure.
func (t *T) Errorf(format string, args ...any) {
	t.Logf(format, args...)
	t.failed = true
}

// Fatalf logs a failure, and ends the goroutine.
func (t *T) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}
