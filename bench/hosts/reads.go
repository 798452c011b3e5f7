package main

import (
	"context"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A region is memory that another process has registered.
type region struct {
	Token string
	Key   []byte
	Size  int
}

func (g region) open(r *lab.Rank) (*fabric.Peer, fabric.Key, error) {
	var key fabric.Key
	err := key.UnmarshalBinary(g.Key)
	return r.Peer(g.Token), key, err
}

func register(r *lab.Rank, memory []byte) (region, error) {
	registered, err := r.Endpoint().Register(memory, fabric.RemoteRead|fabric.RemoteWrite)
	if err != nil {
		return region{}, err
	}
	key, err := registered.Key().MarshalBinary()
	return region{r.Endpoint().Addr().Token(), key, len(memory)}, err
}

var registerPayload = lab.NewRole("register", func(_ context.Context, r *lab.Rank, size int) (region, error) {
	return register(r, lab.Payload(0, size))
})

// timeReads makes a small read every millisecond until it is cancelled, and returns their times.
var timeReads = lab.NewRole("time reads", func(stop context.Context, r *lab.Rank, g region) (times []time.Duration, _ error) {
	peer, key, err := g.open(r)
	if err != nil {
		return nil, err
	}
	buf := make([]byte, requestSize)
	r.Step()
	for range paced(stop, time.Millisecond) {
		start := time.Now()
		if err := peer.Read(context.Background(), key, 0, buf); err != nil {
			return nil, err
		}
		times = append(times, time.Since(start))
	}
	return times, lab.CheckPayload(buf, 0, len(buf))
})

// readBatches reads the whole region in one batch after another, until it is cancelled.
var readBatches = lab.NewTask("read batches", func(stop context.Context, r *lab.Rank, g region) error {
	peer, key, err := g.open(r)
	if err != nil {
		return err
	}
	buf := make([]byte, g.Size)
	var segments []fabric.Segment
	for offset := 0; offset < len(buf); offset += mib {
		segments = append(segments, fabric.Segment{Offset: int64(offset), Buf: buf[offset : offset+mib]})
	}
	for n := range paced(stop, 0) {
		if _, err := peer.PostRead(key, segments...).Wait(context.Background()); err != nil {
			return err
		}
		r.CountReceived(len(buf))
		if n == 0 {
			r.Step() // the first batch also faults the buffer in
		}
	}
	return lab.CheckPayload(buf, 0, len(buf))
})

var latencyColumns = []string{"Median µs", "p99 µs", "Worst µs", "Reads timed"}

// latencyDuring returns the figures for latencyColumns.
func latencyDuring(reader *lab.Process, g region, during func()) []float64 {
	timing := timeReads.Start(reader, g)
	timing.AwaitStep()
	during()
	timing.Cancel()
	times := timing.Wait()
	slices.Sort(times)
	micros := func(percentile int) float64 {
		return times[min(len(times)*percentile/100, len(times)-1)].Seconds() * 1e6
	}
	return []float64{micros(50), micros(99), micros(100), float64(len(times))}
}

// startReader returns a process that has been reading the region for the length of the warm-up.
func (t *runner) startReader(host lab.Host, label string, g region) *lab.Process {
	reader := t.open(t.spawn(host, thisProgram), label)
	latencyDuring(reader, g, func() { t.sleep(t.warmup) })
	return reader
}

func behind(t *runner) {
	network := lab.NewNetwork(t, "max")
	g := registerPayload.Run(t.open(t.spawn(network.B, thisProgram), "server"), 64*mib)
	reader := t.startReader(network.A, "client", g)
	measure := func() []float64 {
		before := reader.Usage()
		figures := latencyDuring(reader, g, func() { t.sleep(t.span()) })
		after := reader.Usage()
		return append(figures, float64(after.Received-before.Received)/1e9/after.At.Sub(before.At).Seconds())
	}
	withBatches := func() []float64 {
		reading := readBatches.Start(reader, g)
		reading.AwaitStep()
		t.sleep(t.warmup)
		figures := measure()
		reading.Cancel()
		reading.Wait()
		return figures
	}
	compare(t.rounds, append(latencyColumns, "Batches GB/s"),
		contender{"Behind batches", false, withBatches}, contender{"Alone", true, measure})
}
