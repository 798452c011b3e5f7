package doctor

import (
	"encoding/json"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

func TestTooManyRailsAreRefused(t *testing.T) {
	assert.NoError(t, hostInfo{Listeners: make([]listener, maxListeners)}.check("this host"))
	assert.ErrorContains(t, hostInfo{Listeners: make([]listener, maxListeners+1)}.check("this host"), "this host has 65 rails, and at most 64")
}

// FuzzOtherDoctor checks that whatever the other doctor says of its rails and results can be
// judged, and that every problem has a mend.
func FuzzOtherDoctor(f *testing.F) {
	f.Add([]byte(`{"Offers":[{"Rail":{"provider":"tcp","device":"eth0","subnet":"198.18.0.2/24","mtu":1500,"mbit_per_s":100000}}]}`),
		[]byte(`[{"connected":true,"carried":1368,"lost":1453,"round_trip_us":900}]`))
	f.Add([]byte(`{"Offers":[{"Rail":{"provider":"tcp","subnet":"198.19.0.2/24"}},{}]}`), []byte(`[{"problem":"refused"},{}]`))
	ours := []listener{{Rail: Rail{"tcp", "eth0", netip.MustParsePrefix("198.18.0.1/24"), 9000, 25_000, ""}}}
	f.Fuzz(func(t *testing.T, hello, results []byte) {
		fuzztest.LimitAllocation(t, 1000*(len(hello)+len(results)))
		var theirs hostInfo
		var inbound []EchoResult
		if json.Unmarshal(hello, &theirs) != nil || theirs.check("") != nil || json.Unmarshal(results, &inbound) != nil || len(inbound) != len(theirs.Listeners) {
			return
		}
		for _, outbound := range [][]EchoResult{inbound, make([]EchoResult, len(inbound))} {
			findings := pairFindings(pairUp(ours, theirs.Listeners, outbound, inbound))
			require.NotEmpty(t, findings)
			for _, finding := range findings {
				require.Equal(t, finding.Severity == OK, finding.Mend == "", finding)
			}
		}
	})
}
