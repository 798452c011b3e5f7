// Package lab runs Weft in real processes, on this host's loopback or on two
// hosts made of network namespaces, for tests and benchmarks.
//
// A [Host] starts a [Process], which is the running program executed again: it
// must call [Serve] before anything else. The parent then has the process play a
// [Role], or runs a verified [Stream] between two of them, while a [Network]
// breaks the rails underneath.
//
//	network := lab.NewNetwork(t, "1gbit", "1gbit")
//	a, b := network.A.Start(), network.B.Start()
//	stream := lab.StartStream(a, b, lab.Workload{Sizes: []int{1 << 20}})
//	network.Down(0, network.A)
//	stream.Finish()
//
// Calls that return no error fail their [T] instead. Every wait is bounded, and
// whatever is made is removed by T's cleanup.
package lab

import "time"

// T is the part of [testing.T] that the lab needs.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Patience bounds every wait. It is long so that only a hang reaches it.
const Patience = 45 * time.Second

// Await polls until done, for conditions that raise no event, and returns how
// long that took.
func Await(t T, what string, done func() bool) time.Duration {
	t.Helper()
	start := time.Now()
	for !done() {
		if time.Since(start) > Patience {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
	return time.Since(start)
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
