//go:build soak

package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

var (
	duration     = flag.Duration("duration", 30*time.Minute, "how long to go on, at least 1m")
	seed         = flag.Uint64("seed", 0, "chooses the faults and the messages; 0 for any")
	hostCount    = flag.Int("hosts", 3, "hosts, from 2 to 8")
	ranksPerHost = flag.Int("ranks", 3, "ranks on each host, from 2 to 8")
	railCount    = flag.Int("rails", 2, "rails on each host, from 2 to 8")
	cores        = flag.Float64("cores", 0.5, "the processor time that all ranks together aim to use, apart from MPI's")
	only         = flag.String("scenario", "", "the only scenario to play; empty for all")
)

const (
	// It is longer than all rails are ever out, and shorter than the longest stop.
	peerTimeout = 12 * time.Second
	// It is small, so that senders often run out of credit.
	unmatchedBudget = 4 << 20

	checkEvery    = 3 * time.Second
	progressEvery = 30 * time.Second
	// At least one fault must fire this often, which makes 1,000 in 30 minutes.
	faultEvery = 1800 * time.Millisecond
)

func TestMain(m *testing.M) {
	lab.Serve()
	os.Exit(m.Run())
}

func TestSoak(t *testing.T) {
	checkFlags(t)
	if *seed == 0 {
		*seed = uint64(rand.Uint32()) + 1
	}
	// An interrupt must fail the test and not end it, or the hosts would stay.
	running, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Printf("seed %d: %d hosts with %d ranks and %d rails each, for %v\n",
		*seed, *hostCount, *ranksPerHost, *railCount, *duration)
	f := newFleet(t)
	faults := newInjector(f)
	start := time.Now()
	checked, printed := start, start
	for time.Since(start) < *duration || !faults.playedAll() {
		require.NoError(t, running.Err(), "interrupted")
		faults.injectSome()
		faults.playNext()
		if time.Since(checked) > checkEvery {
			checked = time.Now()
			f.check()
		}
		if time.Since(printed) > progressEvery {
			printed = time.Now()
			fmt.Printf("%6v  %d faults, %v\n", time.Since(start).Round(time.Second), faults.total(), f.totals(start))
		}
	}
	f.finish()

	total := f.totals(start)
	fmt.Printf("in %v: %v\n", time.Since(start).Round(time.Second), total)
	for c, count := range total.counts {
		if *only == "" || counter(c) >= sealedBytes {
			require.Positive(t, count, counterNames[c])
		}
	}
	faults.checkCounts()
	for _, r := range f.ranks {
		if r.permanent() {
			checkGrowth(t, r)
		}
	}
}

func checkFlags(t *testing.T) {
	for name, count := range map[string]int{"hosts": *hostCount, "ranks": *ranksPerHost, "rails": *railCount} {
		require.True(t, 2 <= count && count <= 8, "-%s must be from 2 to 8", name)
	}
	require.Positive(t, *cores, "-cores")
	require.NotEmpty(t, chosenScenarios(), "-scenario names none")
	require.GreaterOrEqual(t, *duration, time.Minute, "-duration is too short to show growth")
	if deadline, limited := t.Deadline(); limited && time.Until(deadline) < *duration+2*time.Minute {
		t.Fatal("go test would end the soak early: add -timeout 0")
	}
}
