package tcp

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxHost        = 253 // as in DNS
	resolveTimeout = 5 * time.Second
)

// parseListen splits Provider.Listen.
func parseListen(text string) (host string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(cmp.Or(text, ":0"))
	number, portErr := strconv.ParseUint(digits, 10, 16)
	switch {
	case err != nil || portErr != nil:
		return "", 0, fmt.Errorf("cannot listen at %.300q: want host:port or :port, with a port up to 65535", text)
	case len(host) > maxHost:
		return "", 0, fmt.Errorf("cannot listen at a host of %d bytes: none is over %d", len(host), maxHost)
	case strings.Contains(host, "%"):
		return "", 0, fmt.Errorf("cannot listen at %.300q, which has a zone: give only :port, and the interface in FI_TCP_IFACE", text)
	}
	return host, uint16(number), nil
}

// resolveListen prefers IPv4 for a host name, and gives no IP address for every one.
func resolveListen(text string) (netip.AddrPort, error) {
	host, port, err := parseListen(text)
	if host == "" {
		return netip.AddrPortFrom(netip.Addr{}, port), err
	}
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // which asks no one about an IP address
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("cannot listen at %q: %w", text, err)
	}
	ip := slices.MinFunc(ips, func(a, b netip.Addr) int { return cmp.Compare(a.Unmap().BitLen(), b.Unmap().BitLen()) }).Unmap()
	if ip.IsUnspecified() {
		ip = netip.Addr{}
	}
	return netip.AddrPortFrom(ip, port), nil
}
