package launcher

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

// FuzzOutcome has rank 0 give any answer. A rank then has the value of each neighbour, or an error.
func FuzzOutcome(f *testing.F) {
	f.Add([]byte(`{"Values":["a","b"]}`))
	f.Add([]byte(`{"Values":["a"],"Missing":"rank 3"}`))
	f.Add([]byte(`{"Refusal":7}`))
	config := fabric.Config{Provider: "tcp", TCPInterface: "lo", Key: "a key", Listen: testenv.HostPort()}
	zero, err := fabric.Open(config)
	require.NoError(f, err)
	f.Cleanup(func() { _ = zero.Close() })
	f.Fuzz(func(t *testing.T, answer []byte) {
		fuzztest.LimitAllocation(t, 16<<20)
		at, err := newMeetingPoint(config.Listen, config)
		joiner := rendezvous{at: at, rank: 1, size: 4}
		require.NoError(t, err)
		var answering sync.WaitGroup
		defer answering.Wait()
		answering.Go(func() {
			if from, err := receive(t.Context(), zero, fabric.Match{Tag: tagArrival}, new(arrival)); assert.NoError(t, err) {
				_ = from.Send(t.Context(), tagOutcome, answer) // the visitor may close before it acknowledges
			}
		})
		if values, err := joiner.Exchange(t.Context(), "value", []int{0, 3}); err == nil {
			var sent outcome
			require.NoError(t, json.Unmarshal(answer, &sent))
			require.Equal(t, outcome{Values: values}, sent)
			require.Len(t, values, 2)
		}
	})
}

// An expiringContext is live at the first look, and past its deadline at every other.
type expiringContext struct {
	context.Context
	looks int
}

func (c *expiringContext) Err() error {
	c.looks++
	if c.looks > 1 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestAnAnswerThatHasComeOutlivesTheDeadline(t *testing.T) {
	ep, err := fabric.Open(fabric.Config{Provider: "tcp", TCPInterface: "lo"})
	require.NoError(t, err)
	defer ep.Close()
	self, err := ep.Connect(t.Context(), ep.Addr())
	require.NoError(t, err)
	require.NoError(t, send(t.Context(), self, tagOutcome, outcome{Missing: "rank 3"}))
	require.NoError(t, self.Flush(t.Context()))

	var result outcome
	ctx := &expiringContext{Context: t.Context()}
	_, err = receive(ctx, ep, fabric.Match{Tag: tagOutcome}, &result)
	require.NoError(t, err)
	assert.Equal(t, "rank 3", result.Missing)
	assert.Error(t, ctx.Err(), "the deadline passed once the message was claimed")
}

func TestAnExtensionStartsAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		longer, cancel := extend(ctx, time.Second)
		defer cancel()
		<-longer.Done()
		assert.Equal(t, time.Minute+time.Second, time.Since(start))
	})
}
