package main

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// plainPort is free, since the lab's hosts run nothing else.
const plainPort = ":7000"

type plainRun struct {
	Rails int
	Span  time.Duration
}

// plainRate returns the Mbit/s that one TCP stream on each rail moves in all.
func plainRate(a, b *lab.Process, rails int, span time.Duration) float64 {
	sink := plainSink.Start(b, plainRun{rails, span})
	sink.AwaitStep()
	plainSource.Run(a, rails)
	return sink.Wait()
}

// plainSink steps once it listens, and hangs up once it has measured.
var plainSink = lab.NewRole("plain sink", func(_ context.Context, r *lab.Rank, run plainRun) (float64, error) {
	listener, err := net.Listen("tcp", plainPort)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	r.Step()

	var received atomic.Int64
	for range run.Rails {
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
	return megabits(received.Load()-before, time.Since(start)), nil
})

// plainSource writes on every rail until the sink hangs up.
var plainSource = lab.NewTask("plain source", func(_ context.Context, _ *lab.Rank, rails int) error {
	var writers sync.WaitGroup
	for rail := range rails {
		conn, err := net.Dial("tcp", fmt.Sprintf("198.18.%d.2%s", rail, plainPort))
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
