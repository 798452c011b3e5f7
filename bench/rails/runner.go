package main

import (
	"context"
	"iter"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

type settings struct {
	rounds int
	span   time.Duration
}

// A runner is one run of an experiment.
type runner struct {
	harness.T
	settings
	ctx context.Context // ends on an interrupt

	messages, wrong int
}

func (t *runner) run(e experiment) []row {
	rows := []row{{e.name, "", "failed"}}
	t.Run(func() { rows = e.run(t) })
	return rows
}

// eachRound counts the rounds, and gives up between two of them on an interrupt.
func (t *runner) eachRound() iter.Seq[int] {
	return func(yield func(int) bool) {
		for round := 0; round < t.rounds && yield(round); round++ {
			if t.ctx.Err() != nil {
				t.Fatalf("interrupted")
			}
		}
	}
}

// connect returns a process on each host, once this many rails are active.
func (t *runner) connect(first, second lab.Host, rails int) (a, b *lab.Process) {
	const quiet = "FI_LOG_LEVEL=warn"
	a, b = first.With(quiet).Start(), second.With(quiet).Start()
	if err := a.Connect(b); err != nil {
		t.Fatalf("%v", err)
	}
	t.awaitRails(a, b, rails)
	return a, b
}

func (t *runner) awaitRails(a, b *lab.Process, rails int) {
	lab.Await(t, "every rail is active", func() bool { return len(a.ActivePaths(b)) == rails })
}

const mib = 1 << 20

// startWarm starts a stream, and lets it get up to speed.
func startWarm(a, b *lab.Process) *lab.Stream {
	stream := lab.StartStream(a, b, lab.Workload{Sizes: []int{mib}, Window: 16})
	stream.Advance(64 * mib)
	return stream
}

// finish ends a stream and counts its messages.
func (t *runner) finish(stream *lab.Stream) {
	total := stream.Drain()
	t.messages += total.Messages
	t.wrong += total.Wrong
	if total.Wrong > 0 {
		t.Errorf("%s", total.FirstWrong)
	}
}
