package fabric

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/setting"
)

// foreignProviders are libfabric's. A job's environment may well name them.
var foreignProviders = []string{
	"bgq", "coll", "cxi", "gni", "lnx", "lpp", "mlx", "netdir", "ofi_mrail", "ofi_rxd", "ofi_rxm",
	"psm", "rstream", "sm2", "ucx", "udp", "usnic",
}

var errNotBuiltIn = errors.New("not built into this version of Weft")

// whyLacking explains a name that is none of our providers'.
func whyLacking(name string) error {
	if slices.Contains(foreignProviders, name) {
		return errNotBuiltIn
	}
	return errors.New("unknown")
}

var stackJoint = regexp.MustCompile(`\s*;\s*`)

// A nameList chooses among providers, in the syntax of FI_PROVIDER.
type nameList struct {
	exclude bool
	names   []string
	psm     bool // it chooses one of psmNames, which stand for no provider until expanded
}

// parseNameList reads a list, in which the names in have are taken as they are.
// An empty text chooses everything, and so does "weft", which is libfabric's name for all of it.
func parseNameList(text string, have []string) nameList {
	text = strings.ToLower(setting.Tidy(text))
	items, exclude := strings.CutPrefix(text, "^")
	list := nameList{exclude: exclude || text == ""}
	for _, name := range setting.SplitList(stackJoint.ReplaceAllString(items, ";")) {
		if name == "weft" && !exclude && !slices.Contains(have, name) {
			return nameList{exclude: true}
		}
		// In libfabric, leaving out "sockets" or "tcp;ofi_rxm" keeps plain tcp.
		if !exclude && !slices.Contains(have, name) {
			name = nearestProvider(name)
		}
		if slices.Contains(psmNames, name) && !slices.Contains(have, name) {
			list.psm = list.psm || !exclude
		} else if !slices.Contains(list.names, name) {
			list.names = append(list.names, name)
		}
	}
	return list
}

// add chooses one more provider, in a list that is not an exclusion.
func (l *nameList) add(name string, wanted bool) {
	if wanted && !slices.Contains(l.names, name) {
		l.names = append(l.names, name)
	}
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
