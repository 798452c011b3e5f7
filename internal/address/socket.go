package address

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/fabric/provider"
)

const (
	// TCP is the provider whose rails are IP addresses and ports.
	TCP = "tcp"

	// MaxVia is the most addresses that may be added to an endpoint's own.
	MaxVia = 16
)

// EncodeSocket gives a tcp rail's Addr: its port, big-endian, its 4 or 16 bytes of IP address, and any zone.
func EncodeSocket(at netip.AddrPort) string {
	b, _ := at.Addr().AppendBinary(binary.BigEndian.AppendUint16(nil, at.Port())) // it cannot fail
	return string(b)
}

// DecodeSocket reads what EncodeSocket wrote.
func DecodeSocket(addr string) (netip.AddrPort, bool) {
	var ip netip.Addr
	if len(addr) <= 2 || ip.UnmarshalBinary([]byte(addr[2:])) != nil || !isWord(ip.Zone()) {
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16([]byte(addr))), true
}

// ForwardedRail is the tcp rail for an address that leads to an endpoint, and is not its own.
func ForwardedRail(at netip.AddrPort) provider.Rail {
	name := at.String()
	return provider.Rail{Device: name[:min(len(name), provider.MaxDeviceName)], Addr: EncodeSocket(at), Kind: provider.Forwarded}
}

// Via adds tcp rails at more addresses, in which port zero stands for the endpoint's own. They
// come first, so that Fit leaves out others. Without any tcp rail, it adds nothing.
func Via(rails []Rail, more []netip.AddrPort) []Rail {
	first := slices.IndexFunc(rails, func(r Rail) bool { return r.Provider == TCP })
	if first < 0 {
		return rails
	}
	own, _ := DecodeSocket(rails[first].Addr)
	all, next := slices.Clone(rails), first+1
	for _, at := range more {
		if at.Port() == 0 {
			at = netip.AddrPortFrom(at.Addr(), own.Port())
		}
		rail := Rail{TCP, ForwardedRail(at)}
		if slices.ContainsFunc(all[:next], rail.sameAddr) {
			continue
		}
		if i := slices.IndexFunc(all, rail.sameAddr); i >= 0 {
			rail = all[i]
			all = slices.Delete(all, i, i+1)
		} else if i := slices.IndexFunc(all, func(r Rail) bool {
			return r.Provider == TCP && r.Scope == provider.Network && r.Subnet.Addr() == at.Addr()
		}); i >= 0 {
			rail.Device, rail.Subnet, rail.Kind = all[i].Device, all[i].Subnet, provider.Unbound
		}
		all, next = slices.Insert(all, next, rail), next+1
	}
	return all
}

func (rail Rail) sameAddr(other Rail) bool {
	return rail.Provider == other.Provider && rail.Addr == other.Addr
}

// ResolveVia reads a list of hosts, each with or without a port, for Via.
func ResolveVia(ctx context.Context, list []string) ([]netip.AddrPort, error) {
	if len(list) > MaxVia {
		return nil, fmt.Errorf("it has %d addresses; give at most %d", len(list), MaxVia)
	}
	var all []netip.AddrPort
	for _, text := range list {
		target, err := parseVia(text)
		if err != nil {
			return nil, fmt.Errorf("%.300q: %w", text, err)
		}
		ips, err := Resolve(ctx, target.Host)
		if err != nil {
			return nil, fmt.Errorf("%w; give a name that this host can look up, or an IP address", err)
		}
		for _, ip := range ips {
			if ip.IsUnspecified() || ip.IsMulticast() {
				return nil, fmt.Errorf("nobody can dial %v; give the address by which peers reach this host", ip)
			}
			all = append(all, netip.AddrPortFrom(ip, target.Port))
		}
	}
	return all, nil
}

func parseVia(text string) (Target, error) {
	text = strings.Trim(text, padding)
	if _, _, err := net.SplitHostPort(text); err == nil && !strings.Contains(text, "/") {
		return parseHostPort(text)
	}
	target, err := parseHostPort(net.JoinHostPort(strings.Trim(text, "[]"), "1"))
	if err != nil {
		return Target{}, errors.New("not an address; write host or host:port, with an IPv6 host in brackets if it has a port")
	}
	return Target{Host: target.Host}, nil
}

// Resolve returns a host's IP addresses.
func Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return withNumberedZone(ip.Unmap()) // which the resolver would drop
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	return ips, err
}

// withNumberedZone spares each dial the lookup of an interface.
func withNumberedZone(ip netip.Addr) ([]netip.Addr, error) {
	if _, err := strconv.Atoi(ip.Zone()); err == nil || ip.Zone() == "" {
		return []netip.Addr{ip}, nil
	}
	link, err := net.InterfaceByName(ip.Zone())
	if err != nil {
		return nil, fmt.Errorf("the zone of %v: %w", ip, err)
	}
	return []netip.Addr{ip.WithZone(strconv.Itoa(link.Index))}, nil
}
