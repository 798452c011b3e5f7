package fabric

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/setting"
)

// A mistyped interface looks like a host name, and its error should not wait
// long for a name server.
const lookupTimeout = 2 * time.Second

// A lookupFunc is [net.Resolver.LookupNetIP].
type lookupFunc func(ctx context.Context, network, host string) ([]netip.Addr, error)

// localRails puts Config.Rails in the form of [provider.Options.Rails].
func (s *settings) localRails(lookup lookupFunc) ([]string, error) {
	var rails []string
	for _, item := range s.Rails {
		found, err := railsNamed(setting.Tidy(item), lookup)
		if errors.Is(err, errNoSuchRail) && len(s.Providers) > 0 {
			found, err = []string{setting.Tidy(item)}, nil // perhaps a device of theirs
		}
		if err != nil {
			return nil, s.blame(fieldRails, err)
		}
		for _, rail := range found {
			if !slices.Contains(rails, rail) {
				rails = append(rails, rail)
			}
		}
	}
	return rails, nil
}

var errNoSuchRail = errors.New("no interface, IP address or host name")

func railsNamed(item string, lookup lookupFunc) ([]string, error) {
	name := hostOf(item)
	if name == "" {
		return nil, fmt.Errorf("%q names no rail; give an interface name, an IP address or a host name", item)
	}
	if addr, err := netip.ParseAddr(name); err == nil {
		return []string{canonical(addr)}, nil
	}
	if _, err := net.InterfaceByName(name); err == nil {
		return []string{name}, nil
	}
	if device, _, _ := strings.Cut(name, ":"); slices.Contains(rdma.Names(), device) {
		return []string{name}, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addrs, err := lookup(ctx, "ip", name)
	if err != nil {
		return nil, fmt.Errorf("%q is %w (%w); weft info lists the rails", item, errNoSuchRail, err)
	}
	local, err := onThisHost(addrs)
	if err == nil && len(local) == 0 {
		err = fmt.Errorf("%q is at %v, which is not on this host; name this host's own rails", item, addrs)
	}
	return local, err
}

// hostOf strips an item to its host, if it is in libfabric's FI_ADDR_STR form:
// fi_sockaddr_in://10.0.0.1:0, or fi_sockaddr_in6://[fd00::1]:0?qos=3.
func hostOf(item string) string {
	if _, rest, ok := strings.Cut(item, "://"); ok {
		item, _, _ = strings.Cut(rest, "?")
		item, _, _ = strings.Cut(item, "/")
		if host, _, err := net.SplitHostPort(item); err == nil {
			return host
		}
	}
	return strings.Trim(item, "[]")
}

func canonical(addr netip.Addr) string { return addr.Unmap().WithZone("").String() }

// onThisHost keeps those addresses that a local interface has.
func onThisHost(addrs []netip.Addr) ([]string, error) {
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	var local []string
	for _, addr := range addrs {
		if slices.ContainsFunc(own, func(a net.Addr) bool {
			subnet, ok := a.(*net.IPNet)
			return ok && subnet.IP.Equal(addr.AsSlice())
		}) {
			local = append(local, canonical(addr))
		}
	}
	return local, nil
}
