package bench

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

// FuzzPlan checks that the other side's plan is refused, or can be carried out and is
// the same on both sides.
func FuzzPlan(f *testing.F) {
	f.Add([]byte(`{"Test":"bw","Sizes":[0,4096],"Iters":10,"Window":8,"Verify":true}`), 0)
	f.Add([]byte(`{"Test":"atomic","Window":-1,"Rotate":true}`), 3)
	f.Fuzz(func(t *testing.T, text []byte, window int) {
		fuzztest.LimitAllocation(t, 100*len(text))
		var theirs Plan
		if json.Unmarshal(text, &theirs) != nil {
			return
		}
		ours := Plan{Window: window}
		plan, err := ours.merge(theirs)
		if err != nil || plan.Check() != nil {
			return
		}
		again, err := theirs.merge(ours)
		require.NoError(t, err)
		require.Equal(t, plan, again)
		require.True(t, plan.Window >= 1 && plan.Window <= MaxWindow && plan.Iters >= 0)
		require.True(t, slices.Min(plan.Sizes) >= 0 && slices.Max(plan.Sizes) < math.MaxInt/plan.slots())
	})
}
