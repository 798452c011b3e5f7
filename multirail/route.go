// Package multirail decides which of two hosts' rails to pair, and which rail
// gets the next chunk of a large message.
//
// A [Plan] lists every [Route] that might work and says when to dial each. Only
// a handshake proves one: subnets are a hint. A [Lane] learns a path's real speed,
// and [Assign] shares out bytes so that all lanes finish together. A [FlowCount]
// learns how many connections a path needs.
//
// Nothing here does I/O, takes a lock or reads a clock: events and the time go
// in, and decisions come out. Programs use it through package fabric, and what it
// exports may change in any release.
package multirail

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A Medium is one provider's rails at both ends.
type Medium struct {
	Provider      string
	Traits        provider.Traits
	Local, Remote []provider.Rail
}

// A Route is a local rail paired with a remote one.
type Route struct {
	Provider      string
	Traits        provider.Traits
	Local, Remote provider.Rail

	// Err is why its last dial or connection failed.
	Err error

	// Between is what the latest handshake found. Until then, a forwarded address is taken for a proxy's.
	Between Middlebox

	hint     hint
	possible bool // our rail exists, and the peer's did once
	offered  bool // and still does, as far as we know
	proven   bool
	fixed    bool // it came from the user, not from pairing

	dialling  bool
	holdUntil time.Duration // until then, a dial keeps others off its devices
	retryAt   time.Duration
	failures  int // since it last worked
	backoff   Backoff
}

// A hint is how likely a route is to be a good one, best first.
type hint uint8

const (
	sameHost hint = iota
	sameSubnet
	routed

	// These are of use only while no better route works.
	crossing  // it shares a wire with a likelier route
	forwarded // through a NAT or a proxy
	tunnelled
	outOfTunnel // a tunnel at one end only, as through a VPN's gateway
	anyRoute    // to one of the peer's own addresses, by whatever way the system has
)

// A Middlebox is what a handshake has found between the two hosts.
type Middlebox uint8

const (
	// None means that whatever comes from the address is from the peer's own host.
	None Middlebox = iota
	// NAT changes addresses. It can refuse a dial, but a connection's far end is the peer's host.
	NAT
	// Proxy ends the connection and makes another, so only the peer's own frames say anything of it.
	Proxy
)

// String names the route in errors and logs.
func (r *Route) String() string {
	switch {
	case r.Remote.Scope == provider.Node:
		return r.Provider
	case r.Local.Device == "":
		return fmt.Sprintf("%s to %s", r.Provider, describe(r.Remote))
	case r.Remote.Device == "":
		return fmt.Sprintf("%s at %s", r.Provider, describe(r.Local))
	}
	return fmt.Sprintf("%s %s to %s", r.Provider, describe(r.Local), describe(r.Remote))
}

func describe(rail provider.Rail) string {
	if !rail.Subnet.IsValid() {
		return rail.Device
	}
	return fmt.Sprintf("%s (%s)", rail.Device, rail.Subnet.Addr())
}

// Proven reports whether a handshake has ever succeeded on the route.
func (r *Route) Proven() bool { return r.proven }

// Failures counts the dials that have failed since it last worked.
func (r *Route) Failures() int { return r.failures }

// same reports whether two descriptions are of one rail.
func same(a, b provider.Rail) bool { return a.Device == b.Device && a.Addr == b.Addr }

// Has reports whether the list holds the rail.
func Has(rails []provider.Rail, rail provider.Rail) bool {
	return slices.ContainsFunc(rails, func(r provider.Rail) bool { return same(r, rail) })
}

func (r *Route) onHost() bool { return r.Remote.Scope != provider.Network }

func (r *Route) refused() bool { return errors.Is(r.Err, provider.ErrGone) }

// sharesLocal and sharesRemote report whether two routes use one device.
func (r *Route) sharesLocal(o *Route) bool {
	return r.Provider == o.Provider && r.Local.Device == o.Local.Device
}

func (r *Route) sharesRemote(o *Route) bool {
	return r.Provider == o.Provider && r.Remote.Device == o.Remote.Device
}

func (r *Route) distance() (far int) {
	for _, isFar := range [...]bool{r.Local.Far, r.Remote.Far} {
		if isFar {
			far++
		}
	}
	return far
}

// Compare orders routes from best to worst. The two ends of a conversation
// agree on the order if exactly one of them sets mirror.
func Compare(a, b *Route, mirror bool) int {
	first, second := cmp.Compare(a.Local.Device, b.Local.Device), cmp.Compare(a.Remote.Device, b.Remote.Device)
	if mirror {
		first, second = second, first
	}
	return cmp.Or(
		cmp.Compare(a.Traits.Class, b.Traits.Class), cmp.Compare(a.distance(), b.distance()),
		cmp.Compare(a.Provider, b.Provider), first, second)
}

// Redundant returns the index of a working route that adds nothing to the others,
// or -1. Of two equals it picks the earlier, as the later was proven more lately.
func Redundant(working []*Route) int {
	worst := -1
	for i, r := range working {
		var local, remote bool
		for j, other := range working {
			if i != j {
				outdone := other.outdoes(r)
				local = local || outdone || r.sharesLocal(other)
				remote = remote || outdone || r.sharesRemote(other)
			}
		}
		if local && remote && !r.Traits.Lossless && (worst < 0 || r.hint > working[worst].hint) {
			worst = i
		}
	}
	return worst
}

// outdoes reports whether, while r works, there is no use for o on any device.
func (r *Route) outdoes(o *Route) bool {
	switch {
	case r.Traits.Lossless, r.onHost() && r.Provider == o.Provider:
		return true
	case r.Traits.Class > o.Traits.Class:
		return false
	}
	// Nothing says that two indirect routes use different wires.
	return o.hint >= crossing && r.hint < o.hint || r.hint == o.hint && r.indirect() && o.indirect()
}

// indirect reports whether the dialler's system or a middlebox chooses the way.
func (r *Route) indirect() bool {
	return r.Local.Addr == "" || r.Remote.Addr == "" || r.hint == forwarded
}
