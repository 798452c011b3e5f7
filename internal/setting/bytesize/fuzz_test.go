package bytesize

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

func FuzzParse(f *testing.F) {
	for _, text := range []string{"512", "1.5 MiB", "0x7fffffffffffffff", "8388608T"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fuzztest.LimitAllocation(t, 1000*len(text))
		if size, err := Parse(text); err == nil {
			require.GreaterOrEqual(t, size, 0)
			again, err := Parse(Format(size))
			require.NoError(t, err)
			require.Equal(t, size, again)
		}
	})
}
