package tcp

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/sys/sock"
	"github.com/weft-fabric/weft/internal/sys/subnet"
)

const (
	backlog      = 4096
	maxListeners = 2 * address.MaxRails
)

var loopback = nic{subnet: netip.MustParsePrefix("127.0.0.1/8")}

// listeners are a port's listening sockets. The first takes connections from
// anywhere that the settings allow, or at the one address that the user gave. A rail that the first
// does not cover has another, and so does one whose replies must leave by its own interface.
type listeners struct {
	first     netip.AddrPort
	firstFD   int
	wellKnown bool
	others    uint16 // the port of the rails that the first does not cover, once one has it
	low, high int
	byRail    []listener // kept while a rail is down, lest a dial be refused as it returns

	nics        []nic
	contested   []nic
	confined    bool // the user has chosen some interfaces, and there are others
	rails       []provider.Rail
	warnUnbound sync.Once
	warnARP     sync.Once
}

type listener struct {
	nic  nic
	fd   int
	port uint16
}

func (pt *port) listenFirst(at netip.AddrPort, low, high int) error {
	if low < 0 || high < low || high > 65535 {
		return fmt.Errorf("the port range %d to %d is not one: check FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE", low, high)
	}
	pt.low, pt.high = max(low, 1), high
	ips := []netip.Addr{at.Addr()}
	switch {
	case at.Addr().IsValid():
	case pt.selection.narrow():
		ips = []netip.Addr{loopback.subnet.Addr()}
	default:
		ips = []netip.Addr{netip.IPv6Unspecified(), netip.IPv4Unspecified()}
	}
	var err error
	for _, ip := range ips {
		var l listener
		l, err = pt.listenSomewhere(nic{subnet: netip.PrefixFrom(ip, 0)}, at.Port())
		if err == nil {
			pt.first, pt.firstFD, pt.wellKnown = netip.AddrPortFrom(ip, l.port), l.fd, at.Port() != 0 || low == high && low != 0
			// Only now, so that the port had to be free, and stays closed to other endpoints.
			return sock.Explain("setsockopt", unix.SetsockoptInt(l.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
		}
		if !errors.Is(err, unix.EAFNOSUPPORT) {
			break
		}
	}
	if at.Port() != 0 {
		return fmt.Errorf("cannot listen on port %d: %w", at.Port(), err)
	}
	return err
}

// listenSomewhere listens on the port or, for zero, on any that the range allows.
func (pt *port) listenSomewhere(n nic, port uint16) (listener, error) {
	if port != 0 || pt.high == 0 {
		return pt.listen(n, port, false)
	}
	count := pt.high - pt.low + 1
	start := rand.IntN(count)
	for i := range count {
		l, err := pt.listen(n, uint16(pt.low+(start+i)%count), false)
		if !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EACCES) {
			return l, err
		}
	}
	return listener{}, fmt.Errorf("no port from %d to %d is free: widen FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE", pt.low, pt.high)
}

func (pt *port) listen(n nic, port uint16, besideFirst bool) (listener, error) {
	ip := n.subnet.Addr()
	fd, err := newSocket(ip)
	if err != nil {
		return listener{}, err
	}
	// If one of these fails, bind says what came of it.
	if port != 0 {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if besideFirst {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
	}
	if ip.Is6() {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	tune(fd, ip.IsLoopback())
	at := n
	if !pt.needsDevice(n) {
		at.kind = provider.Unbound
	}
	err = pt.bind(fd, at, port)
	if err == nil {
		err = sock.Explain("listen", unix.Listen(fd, backlog))
	}
	if err == nil {
		port, err = boundPort(fd)
	}
	if err != nil {
		sock.Close(fd)
		return listener{}, err
	}
	return listener{n, fd, port}, pt.poller.Listen(fd, pt.accept)
}

// needsDevice reports whether a rail's listener is bound to its interface.
func (pt *port) needsDevice(n nic) bool {
	return n.kind != provider.Unbound && n.device != "" &&
		(pt.confined || slices.ContainsFunc(pt.contested, func(c nic) bool { return c.index == n.index && c.subnet == n.subnet }))
}

func boundPort(fd int) (uint16, error) {
	name, err := unix.Getsockname(fd)
	return addrPortOf(name).Port(), sock.Explain("getsockname", err)
}

// portFor returns the port at which a rail listens, opening it if need be.
func (pt *port) portFor(n nic) (uint16, error) {
	ip := n.subnet.Addr()
	covered := pt.first.Addr().IsUnspecified() || pt.first.Addr() == ip
	if i := slices.IndexFunc(pt.byRail, func(l listener) bool { return l.nic == n }); i >= 0 {
		return pt.byRail[i].port, nil
	}
	if covered && !pt.needsDevice(n) && (n != loopback || ip == pt.first.Addr()) {
		return pt.first.Port(), nil
	}
	// Another program may want a well-known port at this host's other addresses.
	port := pt.first.Port()
	if !covered && !pt.first.Addr().IsLoopback() && n != loopback && (int(port) < pt.low || int(port) > pt.high) {
		port = pt.others
	}
	l, err := listener{}, error(unix.EADDRINUSE)
	if port != 0 {
		l, err = pt.listen(n, port, covered)
	}
	if errors.Is(err, unix.EADDRINUSE) {
		l, err = pt.listenSomewhere(n, 0)
		pt.others = l.port
	}
	if err == nil {
		pt.byRail = append(pt.byRail, l)
	}
	return l.port, err
}

// ListenAlso implements [provider.Listener].
func (pt *port) ListenAlso(port uint16) (stop func(), err error) {
	nics := append([]nic{loopback}, pt.nics...)
	if pt.first.Addr().IsUnspecified() {
		nics = []nic{{subnet: netip.PrefixFrom(pt.first.Addr(), 0)}}
	}
	var opened []int
	stop = func() {
		for _, fd := range opened {
			pt.poller.Drop(fd)
		}
	}
	for _, n := range nics {
		l, err := pt.listen(n, port, false)
		if err != nil {
			stop()
			return nil, fmt.Errorf("cannot listen on port %d: %w", port, err)
		}
		opened = append(opened, l.fd)
	}
	return stop, nil
}

// LeavePort implements [provider.Listener].
func (pt *port) LeavePort() error {
	if !pt.wellKnown {
		return nil
	}
	old, low, high := append(slices.Clone(pt.byRail), listener{fd: pt.firstFD}), pt.low, pt.high
	var at netip.AddrPort
	if pt.selection.loopbackOnly {
		at = netip.AddrPortFrom(pt.first.Addr(), 0)
	}
	if high == 0 || low == high {
		low, high = 0, 0
	}
	if err := pt.listenFirst(at, low, high); err != nil {
		return err
	}
	for _, l := range old {
		_ = unix.Shutdown(l.fd, unix.SHUT_RD) // unlike close, it is not put off by a child that has yet to exec
		pt.poller.Drop(l.fd)
	}
	pt.byRail, pt.others = nil, 0
	pt.listenOnRails()
	return nil
}

// updateRails makes rails of the interfaces that the settings allow, and reports
// whether that changed them.
func (pt *port) updateRails(found inventory) bool {
	pt.nics, pt.contested = pt.selection.pick(found), found.contested
	pt.confined = pt.selection.narrow() && severalDevices(found.nics)
	pt.warnOfARP(found.arpForOthers)
	if len(pt.byRail) > maxListeners {
		pt.byRail = slices.DeleteFunc(pt.byRail, func(l listener) bool {
			stale := l.nic != loopback && !slices.Contains(pt.nics, l.nic)
			if stale {
				pt.poller.Drop(l.fd)
			}
			return stale
		})
	}
	return pt.listenOnRails()
}

// listenOnRails reports whether the rails have changed.
func (pt *port) listenOnRails() bool {
	var rails []provider.Rail
	for _, n := range append([]nic{loopback}, pt.nics...) {
		port, err := pt.portFor(n)
		if err != nil {
			pt.retryLater("cannot listen on a rail", fmt.Errorf("%v: %w", n.subnet.Addr(), err))
			continue
		}
		rail := n.rail()
		rail.Addr = address.EncodeSocket(netip.AddrPortFrom(n.subnet.Addr(), port))
		rails = append(rails, rail)
	}
	changed := !slices.Equal(rails, pt.rails)
	pt.rails = rails
	return changed
}

func (pt *port) warnOfARP(arpForOthers []nic) {
	for _, n := range arpForOthers {
		if slices.Contains(pt.nics, n) && slices.ContainsFunc(pt.nics, n.sharesSubnet) {
			pt.warnARP.Do(func() {
				pt.log.Warn("rails on one subnet answer ARP for each other, and so may share one interface",
					"subnet", n.subnet.Masked(), "mend", subnet.MendARP)
			})
		}
	}
}
