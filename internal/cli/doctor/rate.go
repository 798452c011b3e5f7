package doctor

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// One side's pairs share rateBudget. Those that it does not reach get no rate.
	rateBudget                    = 10 * time.Second
	shortestStream, longestStream = 50 * time.Millisecond, 300 * time.Millisecond

	burstTag                    fabric.Tag = 1
	smallestBurst, largestBurst            = 16 << 10, 256 << 20
	burstMessage                           = 1 << 20
	burstReceives                          = 32
)

// burstBuffers hold bytes that nobody looks at, and only one stream runs at a time, so all share them.
// There is one for each receive, and the last is for sends.
var burstBuffers = sync.OnceValue(func() *[burstReceives + 1][burstMessage]byte { return new([burstReceives + 1][burstMessage]byte) })

// A rateTest is a pair that we dialled, and where its rate goes.
type rateTest struct {
	peer   *fabric.Peer
	result *EchoResult
}

// measureRates streams over one pair at a time, since pairs may share a wire.
func measureRates(ctx context.Context, tests []rateTest) {
	ctx, cancel := context.WithTimeout(ctx, rateBudget)
	defer cancel()
	for _, test := range tests {
		// Half the budget is left for last bursts, which run over.
		duration := min(max(rateBudget/2/time.Duration(len(tests)), shortestStream), longestStream)
		test.result.Rate = measureRate(ctx, test.peer, duration, test.result.roundTrip())
	}
}

// measureRate returns Mbit/s, or zero if the stream fails. Each burst is received before the
// next is sent, so a slow link is left with no backlog to spoil the next pair's figure.
func measureRate(ctx context.Context, peer *fabric.Peer, duration, roundTrip time.Duration) float64 {
	ctx, cancel := context.WithTimeout(ctx, duration+echoTimeout)
	defer cancel()
	var bytes int
	var elapsed time.Duration
	for size, start := smallestBurst, time.Now(); time.Since(start) < duration; {
		began := time.Now()
		err := sendBurst(ctx, peer, size)
		if err != nil {
			return 0
		}
		took := time.Since(began)
		// The first third is for slow start, and for a shaper's saved-up allowance.
		if began.Sub(start) < duration/3 {
			bytes, elapsed = 0, 0
		}
		bytes, elapsed = bytes+size, elapsed+took
		// The link is idle for a round trip or two between bursts, so they must be much longer.
		if took < duration/6+8*roundTrip {
			size = min(2*size, largestBurst)
		}
	}
	return float64(bytes) * 8 / 1e6 / elapsed.Seconds()
}

// sendBurst returns once the peer has received this many bytes.
func sendBurst(ctx context.Context, peer *fabric.Peer, size int) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	var sends []fabric.Request
	for ; size > 0; size -= burstMessage {
		sends = append(sends, peer.PostSendSync(burstTag, burstBuffers()[burstReceives][:min(size, burstMessage)]))
	}
	for _, send := range sends {
		_, sendErr := send.Wait(ctx)
		err = cmp.Or(err, sendErr)
	}
	return err
}

// discardBursts receives bursts until the peer ends.
func discardBursts(peer *fabric.Peer) {
	var receives [burstReceives]fabric.Request
	for i := range receives {
		receives[i] = peer.PostRecv(burstTag, burstBuffers()[i][:])
	}
	for i := 0; ; i = (i + 1) % len(receives) {
		_, err := receives[i].Wait(context.Background())
		if err != nil {
			return
		}
		receives[i] = peer.PostRecv(burstTag, burstBuffers()[i][:])
	}
}
