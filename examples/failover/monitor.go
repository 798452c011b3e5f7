package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const interval = 500 * time.Millisecond

// monitor prints each rail's rate at every interval, and each change of a path
// as it happens, until it is stopped.
func monitor(ctx context.Context, ep *fabric.Endpoint, peer *fabric.Peer, out io.Writer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	start := time.Now()
	var printing sync.Mutex
	report := func(line string) {
		printing.Lock()
		defer printing.Unlock()
		fmt.Fprintf(out, "%5.2fs  %s\n", time.Since(start).Seconds(), line)
	}

	var running sync.WaitGroup
	events := ep.WatchPaths(ctx)
	running.Go(func() {
		for event := range events {
			report(describe(event.Path))
		}
	})
	running.Go(func() { reportRates(ctx, peer, report) })
	return func() {
		cancel()
		running.Wait()
	}
}

func describe(path fabric.PathInfo) string {
	line := fmt.Sprintf("%s is %s", path.Device, path.State)
	if path.State != fabric.PathActive && path.Err != nil {
		line += fmt.Sprintf(" (%v)", path.Err)
	}
	return line
}

func reportRates(ctx context.Context, peer *fabric.Peer, report func(string)) {
	before, then := bytesByRail(peer), time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		sent, now := bytesByRail(peer), time.Now()
		line, total := "", 0.0
		for _, rail := range slices.Sorted(maps.Keys(sent)) {
			rate := float64(sent[rail]-before[rail]) * 8 / 1e6 / now.Sub(then).Seconds()
			line += fmt.Sprintf("%s %5.0f   ", rail, rate)
			total += rate
		}
		report(fmt.Sprintf("%stotal %5.0f Mbit/s", line, total))
		before, then = sent, now
	}
}

func bytesByRail(peer *fabric.Peer) map[string]uint64 {
	sent := map[string]uint64{}
	for _, path := range peer.Paths() {
		sent[path.Device] += path.BytesSent
	}
	return sent
}
