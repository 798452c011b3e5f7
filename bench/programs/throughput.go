package main

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/fabric"
)

const window = 64

// goroutines compares the rate of eight goroutines with that of one: on both sides,
// each pair with a tag of its own, and then on the sending side alone.
func goroutines(s *side) {
	const many = 8
	windows := many * s.count(1500, 120)
	rate := func(workers int, work func(worker, windows int)) func() float64 {
		return func() float64 {
			return float64(windows*window) / 1e6 / s.timed(func() {
				var all sync.WaitGroup
				for i := range workers {
					all.Go(func() { work(i, windows/workers) })
				}
				all.Wait()
				s.swap("")
			})
		}
	}
	paired := func(worker, windows int) { s.stream(fabric.Tag(worker), windows, true) }
	oneWay := func(_, windows int) { s.stream(0, windows, false) }
	senders := 1
	if s.isClient {
		senders = many
	}
	rates := inTurn(15, rate(many, paired), rate(1, paired), rate(senders, oneWay), rate(1, oneWay))
	s.report("8 B rate of 8 goroutines a side, against 1 (M msg/s)", rates[0], rates[1])
	s.report("8 B rate of 8 sending goroutines, against 1 (M msg/s)", rates[2], rates[3])
}

// stream is the loop of weft bench bw, with or without its replies.
func (l link) stream(tag fabric.Tag, windows int, replies bool) {
	buf, requests := make([]byte, 8), make([]fabric.Request, window)
	for range windows {
		for i := range requests {
			requests[i] = l.post(tag, buf)
		}
		for _, request := range requests {
			harness.Must(request.Wait(l.ctx))
		}
		if replies && l.isClient {
			harness.Must(l.peer.Recv(l.ctx, tag, nil))
		} else if replies {
			harness.Check(l.peer.Send(l.ctx, tag, nil))
		}
	}
}

// post starts this side's half of a message from the client.
func (l link) post(tag fabric.Tag, buf []byte) fabric.Request {
	if l.isClient {
		return l.peer.PostSend(tag, buf)
	}
	return l.peer.PostRecv(tag, buf)
}

// overlap measures how long is left to wait for a large message, after both sides
// have computed for several times as long as it takes, with no call to Weft.
func overlap(s *side) {
	buf := touched(s.count(128<<20, 128<<20))
	left := func(computing time.Duration) func() float64 {
		return func() float64 {
			s.swap("")
			request := s.post(0, buf)
			start := time.Now()
			for end := start.Add(computing); start.Before(end); {
				start = time.Now()
			}
			harness.Must(request.Wait(s.ctx))
			return time.Since(start).Seconds() * 1e3
		}
	}
	computing := time.Duration(s.count(100, 400)) * time.Millisecond
	ms := inTurn(5, left(computing), left(0))
	s.report(fmt.Sprintf("Wait for %d MiB after both compute for %v, against at once (ms)", len(buf)>>20, computing), ms[0], ms[1])
}

// scaling compares the time and the memory that ten times as much of each thing takes.
func scaling(s *side) {
	for _, thing := range []struct {
		name   string
		count  int
		handle func(count int) (seconds, bytes float64)
	}{
		{"peers that connect and trade a message", s.count(100, 100), s.connectPeers},
		{"messages that wait and are received in reverse", s.count(5000, 5000), s.receiveInReverse},
		{"MiB in one message", s.count(64, 64), s.sendMebibytes},
	} {
		var memory [2]float64
		measure := func(i, count int) func() float64 {
			return func() (seconds float64) {
				seconds, memory[i] = thing.handle(count)
				return seconds * 1e3
			}
		}
		ms := inTurn(3, measure(0, 10*thing.count), measure(1, thing.count))
		title := fmt.Sprintf("%d %s, against %d: ", 10*thing.count, thing.name, thing.count)
		s.report(title+"time (ms)", ms[0], ms[1])
		s.report(title+"heap (MB)", memory[0]/1e6, memory[1]/1e6)
	}
}

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// connectPeers counts the cost of the idle peers' endpoints too.
func (s *side) connectPeers(count int) (seconds, bytes float64) {
	defer s.swap("")
	if !s.isClient {
		return 0, 0
	}
	hub, before, start := s.open(), heap(), time.Now()
	idle := s.connectIdlePeers(hub, count)
	seconds, bytes = time.Since(start).Seconds(), heap()-before
	for _, endpoint := range append(idle, hub) {
		harness.Check(endpoint.Close())
	}
	return seconds, bytes
}

func (s *side) receiveInReverse(count int) (seconds, bytes float64) {
	l, buf := s.newLink(), make([]byte, 8)
	before := heap()
	seconds = l.timed(func() {
		for i := 0; !l.isClient && i < count; i++ {
			harness.Check(l.peer.Send(l.ctx, fabric.Tag(i), buf))
		}
		l.swap("")
	})
	bytes = heap() - before
	seconds += l.timed(func() {
		for i := count - 1; l.isClient && i >= 0; i-- {
			harness.Must(l.peer.Recv(l.ctx, fabric.Tag(i), buf))
		}
	})
	s.swap("")
	harness.Check(l.endpoint.Close())
	return seconds, bytes
}

// sendMebibytes counts the heap of a new endpoint, and not the message's own.
func (s *side) sendMebibytes(count int) (seconds, bytes float64) {
	buf := touched(count << 20)
	before := heap()
	l := s.newLink()
	seconds = l.timed(func() { harness.Must(l.post(0, buf).Wait(l.ctx)) })
	bytes = heap() - before
	runtime.KeepAlive(buf)
	s.swap("")
	harness.Check(l.endpoint.Close())
	return seconds, bytes
}
