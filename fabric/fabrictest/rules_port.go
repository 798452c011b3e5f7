package fabrictest

import (
	"errors"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

var portRules = []rule{
	{"port/name", "A name is 1 to 32 lower-case letters, digits, hyphens and underscores.", checkName},
	{"port/rails", "A Port has rails that fit in a token, each with an Addr of its own.", checkRails},
	{"port/rail-list", "A Port has only the network rails that Options.Rails allows.", checkRailList},
	{"port/traits", "Traits are within their limits, and never change.", checkTraits},
}

var dialRules = []rule{
	{"dial/up", "A dial gives Up on one side and Accept on the other, and both may then send.", onPorts(checkDialUp)},
	{"dial/junk", "A remote Addr may hold anything: Dial fails, or Down follows.", onPorts(checkDialJunk)},
	{"dial/closed-port", "A dial to a Port that has closed fails, and with ErrGone unless the class is RDMA.", onPorts(checkDialClosed)},
	{"dial/abandoned", "A Conn that is closed before Up has no events, and leaves the Port working.", onPorts(checkDialAbandoned)},
	{"dial/resolver", "A Resolver's rail can be dialled from the zero Rail.", checkResolver},
}

func checkName(t *testCase) {
	name := t.provider.Name()
	t.require(regexp.MustCompile(`^[a-z0-9_-]{1,32}$`).MatchString(name), "the name is %q", name)
}

func checkRails(t *testCase) {
	rails := t.near().openPort().rails()
	t.require(len(rails) > 0, "there are no rails")
	seen := map[string]bool{}
	for _, rail := range rails {
		t.require(len(rail.Device) <= provider.MaxDeviceName, "the device name %q is too long", rail.Device)
		t.require(len(rail.Addr) <= provider.MaxRailAddr, "the Addr %q is too long", rail.Addr)
		t.require(rail.Scope <= provider.Node, "%s has scope %d", rail.Device, rail.Scope)
		t.require(rail.Kind <= provider.Forwarded, "%s has kind %d", rail.Device, rail.Kind)
		t.require(!seen[rail.Addr], "two rails have the Addr %q", rail.Addr)
		seen[rail.Addr] = true
	}
}

func checkRailList(t *testCase) {
	rails := t.near().openPort().rails()
	t.require(len(rails) > 0, "there are no rails")
	allows := func(s *port, list []string) {
		for _, rail := range s.rails() {
			t.require(rail.In(list), "the list %q let in %s", list, rail.Device)
		}
	}
	list := []string{rails[len(rails)-1].Device}
	s := t.near().openPort(list...)
	t.require(len(s.rails()) > 0, "the list %q left no rail", list)
	allows(s, list)

	list = []string{"no-such-device"}
	if s, err := t.near().tryOpenPort(t.node, list); err == nil {
		allows(s, list)
	}
}

func checkTraits(t *testCase) {
	a := t.near().openPort()
	traits := a.traits
	t.require(traits.MaxBody >= provider.MinBody, "MaxBody is %d, less than MinBody", traits.MaxBody)
	t.require(traits.MaxEager >= 0 && traits.MaxLent >= 0, "a limit is negative: %+v", traits)
	t.require(traits.Class <= provider.Socket, "the class is %d", traits.Class)
	t.connect(a, t.far().openPort())
	t.require(portTraits(a.hostHandle) == traits, "%+v became %+v", traits, portTraits(a.hostHandle))
}

var sendOnAccept = remote(func(h hostHandle) {
	h.local().onAccept = func(s *strictSink) {
		s.trySend(8)
		s.conn.Flush()
	}
})

func checkDialUp(t *testCase, a, b *port) {
	sendOnAccept(b.hostHandle)
	dialled, accepted := t.connect(a, b)
	accepted.transfer(dialled, 8) // after Writable, if the first was refused
	dialled.transfer(accepted, 8)
	t.pollBriefly(a, b)
	t.require(b.backlog() == 0 && a.backlog() == 0, "one dial was accepted twice")
}

// fails returns why a dial that must not work did not.
func (e *conn) fails(what string, others ...*port) error {
	t := e.t
	t.drive("Down after a dial to "+what, func() bool {
		t.require(!e.state().Up, "a dial to %s came up", what)
		return e.state().Down != nil
	}, append(others, e.port)...)
	return e.state().Down
}

func checkDialJunk(t *testCase, a, b *port) {
	local, remote := a.route(b)
	// None is as long as a packed IP address, with or without a port, so that no
	// provider takes it for some real host's.
	for _, addr := range []string{"", "\x00", "?? ", "%s\n:[", strings.Repeat("\xff", provider.MaxRailAddr), strings.Repeat("?", 5000)} {
		remote.Addr = addr
		_ = a.dial(local, remote).fails("a junk address", b) // any error will do
	}
	dialled, accepted := t.connect(a, b)
	dialled.transfer(accepted, 8)
}

func checkDialClosed(t *testCase, a, b *port) {
	local, remote := a.route(b)
	b.close()
	err := a.dial(local, remote).fails("a closed port")
	t.require(errors.Is(err, provider.ErrGone) || a.traits.Class == provider.RDMA, "the error does not wrap ErrGone: %v", err)
}

func checkDialAbandoned(t *testCase, a, b *port) {
	for polls := range 4 {
		e := a.dial(a.route(b))
		t.ok(e.state().Down, "Dial")
		for range polls {
			a.step()
			b.step()
		}
		e.close()
	}
	t.pollBriefly(a, b)
	var abandoned []*conn
	t.drive("Down on each abandoned Conn that was accepted", func() bool {
		abandoned = append(abandoned, b.acceptAll()...)
		return !slices.ContainsFunc(abandoned, func(e *conn) bool { return e.state().Down == nil })
	}, a, b)

	// From a new port, so that a late Accept cannot be taken for this one's.
	dialled, accepted := t.connect(t.far().openPort(), a)
	dialled.transfer(accepted, 8)
}

func checkResolver(t *testCase) {
	a := t.near().openPort()
	resolver, ok := a.local().port.(provider.Resolver)
	if !ok {
		t.skipf("the Port is not a Resolver")
	}
	b := t.far().openPort()
	_, remote := a.route(b)
	if addr, ok := hostPortOf(remote, resolver); ok {
		dialled := a.dial(provider.Rail{}, resolver.RailAt(addr))
		dialled.transfer(dialled.awaitAccept(b), 8)
	}
	_ = a.dial(provider.Rail{}, resolver.RailAt(t.unusedPort())).fails("a port where nothing listens") // any error will do
}

// hostPortOf finds the host and port that resolve to a rail, whose Addr is opaque.
func hostPortOf(rail provider.Rail, resolver provider.Resolver) (netip.AddrPort, bool) {
	for port := uint16(math.MaxUint16); port > 0 && rail.Subnet.IsValid(); port-- {
		if addr := netip.AddrPortFrom(rail.Subnet.Addr(), port); resolver.RailAt(addr).Addr == rail.Addr {
			return addr, true
		}
	}
	return netip.AddrPort{}, false
}

// unusedPort reserves a loopback port and does not listen on it.
func (t *testCase) unusedPort() netip.AddrPort {
	loopback := [4]byte{127, 0, 0, 1}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	t.ok(err, "socket")
	t.cleanup(func() { t.ok(unix.Close(fd), "closing a socket") })
	t.ok(unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}), "bind")
	bound, err := unix.Getsockname(fd)
	t.ok(err, "getsockname")
	return netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(bound.(*unix.SockaddrInet4).Port))
}
