package doctor

import (
	"slices"
	"strings"

	"github.com/weft-fabric/weft/fabric"
)

func works(info fabric.Info, name string) bool {
	return slices.ContainsFunc(info.Providers, func(p fabric.ProviderInfo) bool { return p.Name == name && p.Err == nil })
}

func selected(info fabric.Info, name string) bool {
	return slices.ContainsFunc(info.Providers, func(p fabric.ProviderInfo) bool { return p.Name == name && p.Selected })
}

func isRDMA(provider string) bool { return provider == "verbs" || provider == "efa" }

// providers reports those that were wanted and do not work. Most hosts have no
// RDMA, so its providers are wanted only if they are named.
func providers(info fabric.Info, rails []Rail) []Finding {
	severity := Warning
	if info.Err != nil {
		severity = Error
	}
	var findings []Finding
	var working []string
	for _, p := range info.Providers {
		named := slices.Contains(namedProviders(), p.Name) || p.Name == "verbs" && psmChosen()
		switch {
		case p.Err == nil:
			working = append(working, p.Name)
		case p.Selected && (named || !isRDMA(p.Name) || info.Err != nil && strings.Contains(info.Err.Error(), p.Err.Error())):
			findings = append(findings, checkProviders.explain(severity, p.Name+": "+p.Err.Error(), mendFor(p.Name, named)))
		}
	}
	if info.Err != nil && len(findings) == 0 {
		findings = append(findings, checkProviders.explain(Error, strings.TrimPrefix(info.Err.Error(), "weft: "), "unset "+providerVariable()+", or name one that weft info -l calls available"))
	}
	if info.Err == nil && len(rails) == 0 {
		findings = append(findings, checkProviders.found(Note, "no rail reaches another host").
			mend("for jobs across hosts, bring up an interface, and let FI_PROVIDER, FI_TCP_IFACE and WEFT_RAILS allow it"))
	}
	return checkProviders.orOK(findings, "%s", strings.Join(working, ", "))
}

func mendFor(provider string, named bool) string {
	if named {
		return "take " + provider + " out of " + providerVariable() + "; weft info -l lists the providers that work"
	}
	return "correct its settings, or leave it out with " + providerVariable() + "=^" + provider
}
