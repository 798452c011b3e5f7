package fabric

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// plannedProviders are Weft's own, but not in this version.
var plannedProviders = []string{"verbs", "efa"}

// foreignProviders are libfabric's. A job's environment may well name them.
var foreignProviders = []string{
	"bgq", "coll", "cxi", "gni", "lnx", "lpp", "mlx", "netdir", "ofi_mrail", "ofi_rxd", "ofi_rxm",
	"opx", "psm", "psm2", "psm3", "rstream", "sm2", "ucx", "udp", "usnic",
}

var errNotBuiltIn = errors.New("not built into this version of Weft")

// whyLacking explains a name that is none of our providers'.
func whyLacking(name string) error {
	if slices.Contains(plannedProviders, name) || slices.Contains(foreignProviders, name) {
		return errNotBuiltIn
	}
	return errors.New("unknown")
}

var stackJoint = regexp.MustCompile(`\s*;\s*`)

// A nameList chooses among providers, in the syntax of FI_PROVIDER.
type nameList struct {
	exclude bool
	names   []string
}

// parseNameList reads a list, in which the names in have are taken as they are.
// An empty text chooses everything.
func parseNameList(text string, have []string) nameList {
	text = strings.ToLower(tidy(text))
	items, exclude := strings.CutPrefix(text, "^")
	list := nameList{exclude: exclude || text == ""}
	for _, name := range splitList(stackJoint.ReplaceAllString(items, ";")) {
		// In libfabric, leaving out "sockets" or "tcp;ofi_rxm" keeps plain tcp.
		if !exclude && !slices.Contains(have, name) {
			name = nearestProvider(name)
		}
		if !slices.Contains(list.names, name) {
			list.names = append(list.names, name)
		}
	}
	return list
}

func (l nameList) allows(name string) bool { return slices.Contains(l.names, name) != l.exclude }

// nearestProvider maps libfabric's stacks and its other TCP providers to the
// provider that does their job here.
func nearestProvider(name string) string {
	layers := strings.Split(name, ";")
	for _, utility := range layers[1:] {
		if !slices.Contains([]string{"rxm", "rxd", "mrail"}, strings.TrimPrefix(utility, "ofi_")) {
			return name
		}
	}
	if core := layers[0]; core != "sockets" && core != "net" {
		return core
	}
	return tcpName
}
