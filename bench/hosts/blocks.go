package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const blockCount, minBlock, maxBlock = 2000, 16 * kib, 64 * kib

// A blockLoad moves the bytes of 2,000 blocks to or from a region.
type blockLoad struct {
	Region           region
	Write, Scattered bool
}

// segments has as many bytes either way. Scattered ones are shuffled, with gaps on both sides.
func (l blockLoad) segments(buf []byte) (segments []fabric.Segment) {
	random, total := rand.New(rand.NewPCG(1, 2)), 0
	for _, slot := range random.Perm(blockCount) {
		size := minBlock + random.IntN((maxBlock-minBlock)/kib+1)*kib
		segments = append(segments, fabric.Segment{Offset: int64(slot * maxBlock), Buf: buf[slot*maxBlock:][:size]})
		total += size
	}
	if l.Scattered {
		return segments
	}
	return []fabric.Segment{{Buf: buf[:total]}}
}

// moveBlocks returns GB/s.
var moveBlocks = lab.NewRole("move blocks", func(stop context.Context, r *lab.Rank, l blockLoad) (float64, error) {
	peer, key, err := l.Region.open(r)
	if err != nil {
		return 0, err
	}
	buf, post := lab.Payload(0, l.Region.Size), peer.PostRead
	if l.Write {
		post = peer.PostWrite
	}
	segments := l.segments(buf)
	bytes, start := 0, time.Now()
	for n := range paced(stop, 0) {
		status, err := post(key, segments...).Wait(context.Background())
		if err != nil {
			return 0, err
		}
		bytes += status.Len
		if n == 0 {
			bytes, start = 0, time.Now()
			r.Step()
		}
	}
	return float64(bytes) / 1e9 / time.Since(start).Seconds(), lab.CheckPayload(buf, 0, len(buf))
})

func blocks(t *runner) {
	network := lab.NewNetwork(t, "max")
	for _, mode := range []struct{ name, setting string }{{"sealed", "WEFT_ENCRYPT="}, {"unsealed", "WEFT_ENCRYPT=off"}} {
		g := registerPayload.Run(t.open(t.spawn(network.B.With(mode.setting), thisProgram), mode.name+"-server"), blockCount*maxBlock)
		client := t.open(t.spawn(network.A.With(mode.setting), thisProgram), mode.name+"-client")
		rate := func(l blockLoad) func() []float64 {
			return func() []float64 {
				moving := moveBlocks.Start(client, l)
				moving.AwaitStep()
				t.sleep(t.span())
				moving.Cancel()
				return []float64{moving.Wait()}
			}
		}
		for i, verb := range []string{" reads", " writes"} {
			compare(t.rounds, []string{"GB/s"},
				contender{"Blocks, " + mode.name + verb, false, rate(blockLoad{g, i == 1, true})},
				contender{"One transfer", true, rate(blockLoad{g, i == 1, false})})
		}
	}
}
