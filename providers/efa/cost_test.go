//go:build efa

package efa

import (
	"fmt"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
)

func TestCost(t *testing.T) {
	efatest.New(t, efatest.Options{}).AddInstance(1).Enter()
	rdmatest.CheckCost(t, Provider{}, false)
}

func TestAThousandIdlePeersCostAHandleForEachDeviceAndARecordEach(t *testing.T) {
	const instances, each = 50, 20
	network := efatest.New(t, efatest.Options{Timeout: time.Minute})
	hub := newHost(t, network)
	alone := hub.nic.Counters()
	var peers []*rdmatest.Host
	for range instances {
		network.AddInstance(1).Enter()
		for range each {
			peers = append(peers, rdmatest.Open(t, Provider{}, nil))
		}
	}
	bytes := rdmatest.ConnectIdlePeers(t, hub.Host, peers)
	got := hub.nic.Counters()
	t.Logf("with %d peers: %d bytes registered (%d with none), %d queue pair, %d handles, %d bytes in Go for each end, of which the conn is %d",
		len(peers), got.RegisteredBytes, alone.RegisteredBytes, got.QueuePairs, got.Handles, bytes, unsafe.Sizeof(conn{}))
	assert.Equal(t, alone.RegisteredBytes, got.RegisteredBytes)
	assert.Equal(t, 1, got.QueuePairs)
	assert.Equal(t, instances, got.Handles)
	assert.Less(t, bytes, 1536, "this counts the scratch space that each peer's port grows on first use")

	for _, c := range hub.device().conns {
		c.sink.(*rdmatest.End).Close()
	}
	hub.Await("every connection to be forgotten", func() bool { return len(hub.device().conns) == 0 })
	assert.Zero(t, hub.nic.Counters().Handles)
}

// BenchmarkOverhead times only the calls into the provider that do work, and so leaves
// out the wait for the stand-in's device. Posting includes the stand-in's doorbell, a
// system call where hardware has a store; the other figures are nearly all the provider's.
func BenchmarkOverhead(b *testing.B) {
	for _, c := range []struct{ size, batch int }{{8, 1}, {8, 64}, {maxBody, 1}, {maxBody, sendDepth}} {
		b.Run(fmt.Sprintf("size=%d/batch=%d", c.size, c.batch), func(b *testing.B) {
			p := newPair(b, efatest.Options{Timeout: time.Minute})
			body := make([]byte, c.size)
			var packing, posting, completing, receiving time.Duration
			calls := int64(0)
			timed := func(total *time.Duration, do func() bool) {
				before, start := runtime.NumCgoCall(), time.Now()
				if do() {
					*total += time.Since(start)
					calls += runtime.NumCgoCall() - before
				}
			}
			b.ReportAllocs()
			for b.Loop() {
				want := p.to.Frames + c.batch
				timed(&packing, func() bool {
					for range c.batch {
						if !p.from.Send(anyHead, body) {
							b.Fatal("a frame was refused")
						}
					}
					return true
				})
				timed(&posting, func() bool { p.from.Flush(); return true })
				for p.to.Frames < want || p.a.device().ops.Len() > 0 {
					timed(&receiving, func() bool { return p.b.Poll(true) })
					timed(&completing, func() bool { return p.a.Poll(true) })
				}
			}
			frames := float64(p.to.Frames)
			b.ReportMetric(float64(packing)/frames, "pack-ns/frame")
			b.ReportMetric(float64(posting)/frames, "post-ns/frame")
			b.ReportMetric(float64(completing)/frames, "complete-ns/frame")
			b.ReportMetric(float64(receiving)/frames, "receive-ns/frame")
			b.ReportMetric(float64(calls)/frames, "cgo-calls/frame")
		})
	}
}
