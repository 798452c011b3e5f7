package main

import (
	"fmt"
	"os"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A fault breaks a rail and returns its mend.
type fault func(t *runner, rail int) (mend func())

func linkDown(t *runner, rail int) func() {
	t.network.Down(rail, t.network.A)
	return func() { t.network.Up(rail) }
}

func silentLoss(t *runner, rail int) func() {
	t.network.Drop(rail, t.network.A, t.network.B)
	return func() {
		if t.network.Pass(rail) == 0 {
			t.Fatalf("the fault did not fire on rail %d", rail)
		}
	}
}

// stall breaks a rail that carries a job's traffic, each of the two in turn.
func stall(breakRail fault) measurement {
	return func(t *runner, on transport) float64 {
		t.faults++
		broken, spared, stop := 1+t.faults%2, 2-t.faults%2, t.path(fmt.Sprint("stop", t.faults))
		// The program's warm-up, and what a rail holds in flight, are both less than this.
		awaitTraffic := func(rail int) {
			enough := t.network.Sent(rail, t.network.A) + 16<<20
			lab.Await(t, fmt.Sprint("rail ", rail, " carries data"), func() bool { return t.network.Sent(rail, t.network.A) > enough })
		}
		wait := t.start(t.job(on, t.path("measure"), "stall", stop))
		awaitTraffic(broken)
		mend := breakRail(t, broken)
		awaitTraffic(spared)
		t.check(os.WriteFile(stop, nil, 0o600))
		defer mend()
		return t.figure(wait())
	}
}
