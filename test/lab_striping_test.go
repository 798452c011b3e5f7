//go:build lab

package test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestSharesFollowSpeedsThatChangeInMidStream(t *testing.T) {
	const fast, slow = "400mbit", "100mbit"
	r := newRig(t, lab.NewNetwork(t, fast, slow))
	r.awaitActive(0, 1)
	stream := lab.StartStream(r.a, r.b, bulk)
	firstRailsShare := func() float64 {
		stream.Advance(16 * mib) // time to adapt
		return r.shares(stream, 48*mib, 2)[0]
	}

	assert.InDelta(t, 0.8, firstRailsShare(), 0.15)
	r.SetRate(0, slow)
	r.SetRate(1, fast)
	assert.InDelta(t, 0.2, firstRailsShare(), 0.15)
	r.SetRate(0, fast)
	assert.InDelta(t, 0.5, firstRailsShare(), 0.2)
	stream.Finish()
}

func TestACrawlingRailDoesNotSetThePace(t *testing.T) {
	for rail := range 2 {
		t.Run(lab.Device(rail), func(t *testing.T) {
			r := newRig(t, equalRails(t, 2))
			streams := r.startStriped(0, 1)

			r.SetRate(rail, "200kbit") // at which one mebibyte takes 40 s
			assert.Less(t, streams.advance(16*mib), stallLimit)
			assert.Less(t, r.shares(streams.out, 32*mib, 2)[rail], 0.05)
			assert.Less(t, streams.advance(1), stallLimit)

			r.SetRate(rail, railRate)
			r.awaitPayload(r.A, rail)
			r.finish(streams)
		})
	}
}

func TestMessagesKeepTheirOrderWhenOneRailLags(t *testing.T) {
	const delay = 20 * time.Millisecond
	r := newRig(t, railsOf(t, lab.Delayed(delay), lab.Direct))
	r.awaitActive(0, 1)

	small := slices.Repeat([]int{0, 8, 8, 64, 300, 1500}, 200)
	workload := lab.Workload{Sizes: append(small, 30*kib, 100*kib, 700*kib), Count: 200_000 / raceFactor, Window: 256}
	assert.Equal(t, workload.Count, lab.StartStream(r.a, r.b, workload).Finish().Messages)
	assert.GreaterOrEqual(t, r.path(0).RTT, delay)

	// Small messages in flight on the lagging rail are overtaken when the other returns.
	stream := lab.StartStream(r.a, r.b, lab.Workload{Sizes: workload.Sizes, Window: 256})
	r.Down(1, r.A)
	r.awaitPayload(r.A, 0)
	r.Up(1)
	r.awaitPayload(r.A, 1)
	stream.Finish()
}
