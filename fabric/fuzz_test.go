package fabric

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

func FuzzKey(f *testing.F) {
	f.Add([]byte{keyFormat, 2, keySize - 1: 3})
	f.Add([]byte{keyFormat + 1})
	f.Fuzz(func(t *testing.T, b []byte) {
		var key Key
		if key.UnmarshalBinary(b) != nil {
			require.Zero(t, key)
			return
		}
		again, err := key.MarshalBinary()
		require.NoError(t, err)
		require.Equal(t, b, again)
	})
}

// FuzzSettings sets three variables. What is accepted makes sense, and an error
// names a variable and keeps the key to itself. It opens nothing.
func FuzzSettings(f *testing.F) {
	for row := range byte(len(settingTable)) {
		f.Add("psm2,tcp;ofi_rxm", row, "1", row+1, "0:1,1:1")
	}
	f.Add("^shm", byte(3), "500 ms", byte(5), "1.5M")
	f.Fuzz(func(t *testing.T, providers string, first byte, firstText string, second byte, secondText string) {
		const key = "7c1d0e5b9a3f"
		fuzztest.LimitAllocation(t, 1<<20+1000*len(providers+firstText+secondText))
		variable := func(row byte) string { return settingTable[int(row)%len(settingTable)].Variables[0] }
		env := environment{"FI_PROVIDER": providers, variable(first): firstText, variable(second): secondText, "WEFT_KEY": key}
		s, err := resolve(Config{}, env.get)
		if err == nil {
			_, err = s.selectProviders()
		}
		if err != nil {
			for line := range strings.Lines(err.Error()) {
				name, _, _ := strings.Cut(line, "=")
				require.NotEmpty(t, env[name], line)
			}
			require.True(t, !strings.Contains(err.Error(), key) || strings.Contains(providers+firstText+secondText, key))
			return
		}
		require.True(t, s.PeerTimeout >= minPeerTimeout && s.Linger >= 0 && s.Linger <= s.PeerTimeout)
		require.True(t, s.TCPPortLow >= 0 && s.TCPPortLow <= s.TCPPortHigh && s.TCPPortHigh <= math.MaxUint16)
		require.True(t, s.UnmatchedBudget >= 0 && s.MaxRails >= 0)
	})
}
