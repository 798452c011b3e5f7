package main

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/fabric"
)

type node struct {
	next *node
	_    [24]byte
}

// tails times each round trip of a program that keeps its collector busy, against
// one that makes no garbage.
func tails(s *side) {
	live := make([]*node, s.count(500_000, 500_000))
	for i := range live {
		live[i] = &node{next: live[i/2]}
	}
	garbage := make([][]*node, 64)
	var quiet, busy []time.Duration
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 5 {
		runtime.GC()
		quiet = s.roundTrips(quiet, func(int) {})
		busy = s.roundTrips(busy, func(i int) { garbage[i%len(garbage)] = make([]*node, s.count(512, 2048)) })
	}
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(live)
	slices.Sort(quiet)
	slices.Sort(busy)
	collections := after.NumGC - before.NumGC - (after.NumForcedGC - before.NumForcedGC)
	for _, percent := range []float64{50, 99, 99.9} {
		at := int(percent / 100 * float64(len(busy)))
		title := fmt.Sprintf("8 B round trip through %d collections, against none: p%v (µs)", collections, percent)
		s.report(title, busy[at].Seconds()*1e6, quiet[at].Seconds()*1e6)
	}
}

// roundTrips adds the time of each to times. Both sides do some work between them.
func (s *side) roundTrips(times []time.Duration, work func(int)) []time.Duration {
	buf, count := make([]byte, 8), s.count(100_000, 20_000)
	times = slices.Grow(times, count)
	s.swap("")
	for i, start := 0, time.Now(); i < count; i++ {
		work(i)
		sent := time.Since(start)
		s.roundTrip(buf)
		times = append(times, time.Since(start)-sent)
	}
	return times
}

// clutter measures latency on endpoints that have much else to keep track of.
func clutter(s *side) {
	bare, manyPeers, manyReceives := s.newLink(), s.newLink(), s.newLink()
	peers, receives := s.count(1000, 1000), s.count(10_000, 10_000)
	s.connectIdlePeers(manyPeers.endpoint, peers)
	for i := range receives {
		manyReceives.peer.PostRecv(fabric.Tag(1+i), nil)
	}
	buf, count := make([]byte, 8), s.count(20_000, 500)
	latency := func(l link, roundTrip func(link, []byte)) func() float64 {
		return func() float64 {
			return 1e6 / 2 / float64(count) * l.timed(func() {
				for range count {
					roundTrip(l, buf)
				}
			})
		}
	}
	for _, way := range []struct {
		name      string
		roundTrip func(link, []byte)
	}{{"Recv", link.roundTrip}, {"PostRecv", func(l link, buf []byte) { l.postedRoundTrip(buf, l.wait) }}} {
		us := inTurn(51, latency(bare, way.roundTrip), latency(manyPeers, way.roundTrip), latency(manyReceives, way.roundTrip))
		s.report(fmt.Sprintf("8 B latency by `%s` with %d idle peers, against none (µs)", way.name, peers), us[1], us[0])
		s.report(fmt.Sprintf("8 B latency by `%s` with %d other receives, against none (µs)", way.name, receives), us[2], us[0])
	}
}

// postedRoundTrip posts its receive first, and for any peer, as an MPI library might.
func (l link) postedRoundTrip(buf []byte, wait func(fabric.Request)) {
	request := l.endpoint.PostRecv(fabric.Match{}, buf)
	if l.isClient {
		harness.Check(l.peer.Send(l.ctx, 0, noise))
	}
	wait(request)
	if !l.isClient {
		harness.Check(l.peer.Send(l.ctx, 0, noise))
	}
}

func (l link) wait(r fabric.Request) { harness.Must(r.Wait(l.ctx)) }

var noise = make([]byte, 8)

// connectIdlePeers opens endpoints that each trade a message with the hub, and then sit idle.
func (s *side) connectIdlePeers(hub *fabric.Endpoint, count int) (idle []*fabric.Endpoint) {
	for range count {
		endpoint := s.open()
		peer := harness.Must(endpoint.Connect(s.ctx, hub.Addr()))
		harness.Check(peer.Send(s.ctx, tagControl+1, nil))
		harness.Check(harness.Must(hub.Recv(s.ctx, fabric.Match{Tag: tagControl + 1}, nil)).From.Send(s.ctx, 0, nil))
		harness.Must(peer.Recv(s.ctx, 0, nil))
		idle = append(idle, endpoint)
	}
	return idle
}
