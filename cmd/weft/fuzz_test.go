package main

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

func requireOnlyText(t *testing.T, shown string) {
	require.False(t, strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }), "%q", shown)
}

// FuzzControlStream checks that whatever the other side of weft conform says can be acted on,
// and is shown only as text.
func FuzzControlStream(f *testing.F) {
	f.Add([]byte(`{"version":1,"node":"n","providers":[{"name":"tcp","unusable":"\u001b[2J","inter_host":true}]}`))
	f.Add([]byte(`{"report":{"providers":[{"name":"tcp","broken":1,"rules":[{"outcome":"broken","detail":"a\rb"},{"outcome":"skipped"}]}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		fuzztest.LimitAllocation(t, 1000*len(text))
		var theirs capabilities
		if json.Unmarshal(text, &theirs) == nil {
			ours := capabilities{Providers: []providerCapability{{Name: "tcp", InterHost: true}}}
			ours.intersect(theirs)
			require.True(t, ours.unusable("tcp") != "" || theirs.unusable("tcp") == "")
			requireOnlyText(t, providerResult{Unchecked: ours.unusable("tcp")}.String())
		}
		var step conformStep
		if json.Unmarshal(text, &step) != nil || step.Report == nil {
			return
		}
		for _, entry := range step.Report.Providers {
			requireOnlyText(t, entry.String())
			require.False(t, entry.Broken > 0 && step.Report.err() == nil)
		}
	})
}
