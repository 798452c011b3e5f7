package main

import (
	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/fabric"
)

// queues compares taking outcomes from a Queue with waiting for each request.
func queues(s *side) {
	var queue fabric.Queue
	done, buf := make([]fabric.Completion, window), make([]byte, 8)
	collect := func(count int) {
		for count > 0 {
			n := harness.Must(queue.Wait(s.ctx, done[:count]))
			for i := range n {
				harness.Check(done[i].Err)
			}
			count -= n
		}
	}
	windows := s.count(6000, 500)
	rate := func(stream func()) func() float64 {
		return func() float64 {
			return float64(windows*window) / 1e6 / s.timed(func() {
				stream()
				s.swap("")
			})
		}
	}
	rates := inTurn(31, rate(func() {
		for range windows {
			for i := range window {
				s.post(0, buf).Notify(&queue, uint64(i))
			}
			collect(window)
		}
	}), rate(func() { s.stream(0, windows, false) }))
	s.report("8 B rate by a `Queue`, against `Request.Wait` (M msg/s)", rates[0], rates[1])

	trips := s.count(20_000, 500)
	latency := func(wait func(fabric.Request)) func() float64 {
		return func() float64 {
			return 1e6 / 2 / float64(trips) * s.timed(func() {
				for range trips {
					s.postedRoundTrip(buf, wait)
				}
			})
		}
	}
	us := inTurn(51, latency(func(r fabric.Request) {
		r.Notify(&queue, 0)
		collect(1)
	}), latency(s.wait))
	s.report("8 B latency by a `Queue`, against `Request.Wait` (µs)", us[0], us[1])
}
