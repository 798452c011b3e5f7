package test

import (
	"context"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestFloodingSendersWaitAndMemoryStaysBounded(t *testing.T) {
	onMedia(t, between(checkFlood), shm, tcp)
}

func checkFlood(t *testing.T, senders, receivers lab.Host) {
	const (
		flooders = 3
		budget   = 4 * mib
		// Each peer has 512 KiB of its own, and a connection needs some buffers.
		perPeer = 2 * mib
	)
	flood := lab.Workload{Sizes: []int{64}, Count: 1_000_000 / raceFactor, Window: 64}
	receiver := receivers.With("WEFT_UNMATCHED_BUDGET=4M").Start()
	idle := memoryOf(receiver)
	warningsAbout := func(p *lab.Process) []string { return receiver.Logged("level=WARN", "budget", shortName(t, p)) }

	start := time.Now()
	floods := map[*lab.Process]*lab.Stream{}
	for range flooders {
		sender := senders.Start()
		floods[sender] = lab.StartSending(sender, receiver, flood)
		lab.Await(t, "the flooder is over its budget", func() bool { return len(warningsAbout(sender)) > 0 })
	}

	modest := senders.Start()
	converse(modest, receiver)
	time.Sleep(fullOr(10*time.Second, 0) - time.Since(start))

	const harness = 4 * mib // the tape of payloads
	assert.Less(t, memoryOf(receiver)-idle, budget+(flooders+1)*perPeer+harness)
	for sender, stream := range floods {
		assert.Less(t, stream.Sent().Messages, flood.Count, "the sender was not held back")
		assert.Less(t, memoryOf(sender)-idle, budget+perPeer+harness)
	}

	for _, stream := range floods {
		stream.StartReceiving()
	}
	for sender, stream := range floods {
		require.Equal(t, flood.Count, stream.Finish().Messages)
		assert.Len(t, warningsAbout(sender), 1)
	}
}

// memoryOf adds up a process's heap and its shared memory.
func memoryOf(p *lab.Process) int {
	return liveHeap.Run(p, lab.None{}) + len(listSharedPages.Run(p, lab.None{}))*os.Getpagesize()
}

var liveHeap = lab.NewRole("measure the heap", func(context.Context, *lab.Rank, lab.None) (int, error) {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc), nil
})
