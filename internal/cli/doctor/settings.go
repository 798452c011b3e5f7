package doctor

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/environment"
	"github.com/weft-fabric/weft/internal/setting"
	"github.com/weft-fabric/weft/job"
)

// foreignPrefixes start the variables of the libraries that Weft stands in for.
var foreignPrefixes = []string{"FI_", "PSM2_", "PSM3_", "HFI_"}

// otherNames are the abbreviations that other RDMA software uses, which no count of edits would find.
var otherNames = map[string]string{
	"WEFT_VERBS_SL":  "WEFT_VERBS_SERVICE_LEVEL",
	"WEFT_VERBS_TOS": "WEFT_VERBS_TRAFFIC_CLASS",
	"WEFT_VERBS_TC":  "WEFT_VERBS_TRAFFIC_CLASS",
}

// settings reports bad values, and variables that are set but have no effect.
// It never shows the value of an unknown variable, which may be a misnamed key.
func settings(inspectErr error) []Finding {
	var findings []Finding
	if err := errors.Join(withoutOp(inspectErr), job.CheckSettings()); err != nil {
		for line := range strings.Lines(err.Error()) {
			findings = append(findings, checkSettings.explain(Error, line, "correct or unset it; weft info -e describes every variable"))
		}
	}
	table := slices.Concat(fabric.Settings(), job.Settings())
	for _, name := range variablesSet() {
		if finding, idle := withoutEffect(name, table); idle {
			findings = append(findings, finding)
		}
	}
	return checkSettings.orOK(findings, "no bad or misspelt variable")
}

// variablesSet leaves out empty ones, as Weft does.
func variablesSet() (names []string) {
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); setting.Tidy(value) != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func withoutEffect(name string, table []fabric.Setting) (Finding, bool) {
	at := slices.IndexFunc(table, func(s fabric.Setting) bool { return slices.Contains(s.Variables, name) })
	switch {
	case name == "FI_PROVIDER_PATH": // the mpi check reads it
	case at < 0:
		return unknown(name, table)
	case name == "FI_PROVIDER" && table[at].SetBy != name: // it is for libfabric
	case table[at].SetBy != name:
		return checkSettings.found(Warning, "%s is ignored, because %s is set too", name, table[at].SetBy).
			mend("unset one of them"), true
	case strings.HasPrefix(table[at].Field, "PSM2.") && !psmChosen():
		return checkSettings.found(Note, "%s is ignored, because FI_PROVIDER names none of psm2, psm3 and opx", name).
			mend("set FI_PROVIDER=psm2, if it is meant for Weft"), true
	}
	return Finding{}, false
}

func psmChosen() bool {
	return slices.ContainsFunc(namedProviders(), func(name string) bool { return name == "psm2" || name == "psm3" || name == "opx" })
}

// providerVariable is the one that selects providers now, or else the usual one.
func providerVariable() string { return cmp.Or(environment.SetBy("Provider"), "FI_PROVIDER") }

// namedProviders lists those that it asks for by name.
func namedProviders() (names []string) {
	list := strings.ToLower(setting.Tidy(os.Getenv(providerVariable())))
	if strings.HasPrefix(list, "^") || slices.Contains(setting.SplitList(list), "weft") {
		return nil
	}
	for _, stack := range setting.SplitList(list) {
		core, _, _ := strings.Cut(stack, ";")
		names = append(names, core)
	}
	return names
}

func unknown(name string, table []fabric.Setting) (Finding, bool) {
	upper := strings.ToUpper(name)
	ours := strings.HasPrefix(upper, "WEFT_")
	foreign := slices.ContainsFunc(foreignPrefixes, func(prefix string) bool { return strings.HasPrefix(upper, prefix) })

	// Other programs' variables can be near ours by chance: FI_OPX_IFACE, GIT_KEY.
	maxEdits := 1
	if ours {
		maxEdits = max(2, len(name)/5)
	}
	meant := cmp.Or(otherNames[upper], nearest(upper, maxEdits, table))
	switch {
	case meant != "" && !strings.HasPrefix(upper, "PSM3_") && (ours || foreign || len(meant) > len("WEFT_RAILS")):
		return checkSettings.found(Warning, "%q is set, but Weft has no such variable", name).mend("did you mean %s?", meant), true
	case ours:
		return checkSettings.found(Warning, "%q is set, but Weft has no such variable", name).mend("unset it; weft info -e lists the variables"), true
	case foreign:
		return checkSettings.found(Note, "%q is set, but Weft ignores it", name).mend("unset it, unless another library needs it"), true
	}
	return Finding{}, false
}

// nearest returns the variable that name is fewest edits from, or else the only
// one that it is a shortening or another prefix's form of.
func nearest(name string, maxEdits int, table []fabric.Setting) (best string) {
	var similar []string
	stem, ours := strings.CutPrefix(name, "WEFT_")
	for _, s := range table {
		for _, variable := range s.Variables {
			if d := distance(name, variable); d <= maxEdits {
				best, maxEdits = variable, d-1
			}
			if ours && (strings.HasSuffix(variable, "_"+stem) || strings.HasPrefix(variable, name+"_")) {
				similar = append(similar, variable)
			}
		}
	}
	if best == "" && len(similar) == 1 {
		return similar[0]
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps of neighbours between two words.
func distance(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			default:
				cost[i][j] = 1 + min(cost[i-1][j], cost[i][j-1], cost[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					cost[i][j] = min(cost[i][j], 1+cost[i-2][j-2])
				}
			}
		}
	}
	return cost[len(a)][len(b)]
}
