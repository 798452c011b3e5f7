package main

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/fuzztest"
)

func requireOnlyText(t *testing.T, shown string) {
	require.False(t, strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }), "%q", shown)
}

// FuzzAgenda checks that whatever the other side of weft conform says can be acted on,
// and is shown only as text.
func FuzzAgenda(f *testing.F) {
	f.Add([]byte(`{"version":1,"node":"n","providers":[{"name":"tcp","against":"\u001b[2J","travels":true}]}`))
	f.Add([]byte(`{"report":{"providers":[{"name":"tcp","broken":1,"rules":[{"outcome":"broken","detail":"a\rb"},{"outcome":"skipped"}]}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		fuzztest.LimitAllocation(t, 1000*len(text))
		var theirs conformOffer
		if json.Unmarshal(text, &theirs) == nil {
			ours := conformOffer{Providers: []offeredProvider{{Name: "tcp", Travels: true}}}
			ours.narrow(theirs)
			require.True(t, ours.against("tcp") != "" || theirs.against("tcp") == "")
			requireOnlyText(t, providerVerdict{Unchecked: ours.against("tcp")}.String())
		}
		var step conformStep
		if json.Unmarshal(text, &step) != nil || step.Report == nil {
			return
		}
		for _, verdict := range step.Report.Providers {
			requireOnlyText(t, verdict.String())
			require.False(t, verdict.Broken > 0 && step.Report.verdict() == nil)
		}
	})
}
