package launcher

import (
	"encoding/json"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/fuzztest"
	"github.com/weft-fabric/weft/internal/testenv"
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
		visitor, err := newRendezvous(config.Listen, 1, 4, config)
		require.NoError(t, err)
		var answering sync.WaitGroup
		defer answering.Wait()
		answering.Go(func() {
			if from, err := receive(t.Context(), zero, fabric.Match{Tag: tagArrival}, new(arrival)); assert.NoError(t, err) {
				_ = from.Send(t.Context(), tagOutcome, answer) // the visitor may close before it acknowledges
			}
		})
		if values, err := visitor.Exchange(t.Context(), "value", []int{0, 3}); err == nil {
			var sent outcome
			require.NoError(t, json.Unmarshal(answer, &sent))
			require.Equal(t, outcome{Values: values}, sent)
			require.Len(t, values, 2)
		}
	})
}
