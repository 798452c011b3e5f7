// Package plain measures bare TCP streams between the two hosts of a lab network.
package plain

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	port = ":7000" // which is free, since the lab's hosts run nothing else
	mib  = 1 << 20
)

type run struct {
	Rails, Streams int
	Span           time.Duration
}

// Rate returns the Mbit/s that so many streams move in all, dealt out over the rails.
func Rate(a, b *lab.Process, rails, streams int, span time.Duration) float64 {
	measuring := sink.Start(b, run{rails, streams, span})
	measuring.AwaitStep()
	source.Run(a, run{rails, streams, span})
	return measuring.Wait()
}

// Megabits gives a rate in Mbit/s.
func Megabits(bytes int64, in time.Duration) float64 { return float64(bytes) * 8 / 1e6 / in.Seconds() }

// sink steps once it listens, and hangs up once it has measured.
var sink = lab.NewRole("plain sink", func(_ context.Context, r *lab.Rank, run run) (float64, error) {
	listener, err := net.Listen("tcp", port)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	r.Step()

	var received atomic.Int64
	for range run.Streams {
		conn, err := listener.Accept()
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		go func() {
			for buf := make([]byte, mib); ; {
				n, err := conn.Read(buf)
				if err != nil {
					return
				}
				received.Add(int64(n))
			}
		}()
	}
	time.Sleep(200 * time.Millisecond) // past slow start and the shaper's burst
	before, start := received.Load(), time.Now()
	time.Sleep(run.Span)
	return Megabits(received.Load()-before, time.Since(start)), nil
})

// source writes on every rail until the sink hangs up.
var source = lab.NewTask("plain source", func(_ context.Context, _ *lab.Rank, run run) error {
	var writers sync.WaitGroup
	for stream := range run.Streams {
		rail := stream % run.Rails
		conn, err := net.Dial("tcp", fmt.Sprintf("198.18.%d.2%s", rail, port))
		if err != nil {
			return err
		}
		defer conn.Close()
		writers.Go(func() {
			for err := error(nil); err == nil; {
				_, err = conn.Write(lab.Payload(rail, mib))
			}
		})
	}
	writers.Wait()
	return nil
})
