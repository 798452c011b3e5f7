package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

func (p Pair) String() string { return fmt.Sprintf("%s %v to %v", p.Local.Provider, p.Local, p.Remote) }

// Works reports whether the pair carried every size, whichever end dialled.
func (p Pair) Works() bool { return p.Outbound.Works() && p.Inbound.Works() }

func (p Pair) connected() bool { return p.Outbound.Connected || p.Inbound.Connected }

// direct reports whether the pair is of two NICs, as a bridge is to its own subnet.
func (p Pair) direct() bool {
	bridge := KindName(provider.Bridge)
	isNIC := func(r Rail) bool { return r.Kind == "" || r.Kind == bridge && p.Local.sharesSubnet(p.Remote) }
	return p.Through == "" && isNIC(p.Local) && isNIC(p.Remote)
}

// bestIndirect returns the pair that a job would use, if none of two NICs connects.
func bestIndirect(all []Pair) (best Pair, found bool) {
	for _, p := range all {
		switch {
		case !p.connected():
		case p.direct():
			return Pair{}, false
		case !found || p.Local.Kind == p.Remote.Kind && best.Local.Kind != best.Remote.Kind:
			best, found = p, true
		}
	}
	return best, found
}

func (p Pair) onOneSubnet() bool { return p.direct() && p.Local.sharesSubnet(p.Remote) }

func (p Pair) sharesLocal(o Pair) bool {
	return p.Local.Provider == o.Local.Provider && p.Local.Device == o.Local.Device
}

func (p Pair) sharesRemote(o Pair) bool {
	return p.Remote.Provider == o.Remote.Provider && p.Remote.Device == o.Remote.Device
}

// Matters reports whether a job would miss the pair. One across subnets does not
// if either device has a partner on its own, or if it fails and both have other partners.
// An indirect way stands in for other tcp pairs, but not for RDMA.
func (p Pair) Matters(all []Pair) bool {
	if best, found := bestIndirect(all); found && (p == best || !isRDMA(p.Local.Provider)) {
		return p == best
	}
	if !p.direct() {
		return false
	}
	if p.onOneSubnet() {
		return true
	}
	var local, remote bool
	for _, other := range all {
		if other.onOneSubnet() && (p.sharesLocal(other) || p.sharesRemote(other)) {
			return false
		}
		local = local || other.connected() && p.sharesLocal(other)
		remote = remote || other.connected() && p.sharesRemote(other)
	}
	return p.connected() || !local || !remote
}

// pairFindings turns the results of the pairs into findings.
func pairFindings(all []Pair) []Finding {
	if len(all) == 0 {
		return []Finding{checkPairs.found(Warning, "no network rail here can pair with one there").
			mend("give both hosts a rail of one provider and address family; weft info lists them")}
	}
	if best, found := bestIndirect(all); found {
		var dead []Finding
		for _, p := range all {
			if p != best && p.Matters(all) {
				dead = append(dead, unreachable(p, Warning))
			}
		}
		return slices.Concat(dead, []Finding{indirectFinding(best, len(dead) > 0)}, checkMTU.orOK(packetSizes(best), "large packets get through"))
	}
	// One direction is enough for a job, whose ranks ask to be called.
	severity := Warning
	if !slices.ContainsFunc(all, Pair.connected) {
		severity = Error
	}
	var reach, mtu []Finding
	var working int
	var need int
	var farthest Pair
	for _, p := range all {
		if !p.Matters(all) {
			continue
		}
		if !p.Outbound.Connected || !p.Inbound.Connected {
			reach = append(reach, unreachable(p, severity))
		} else {
			working++
		}
		if p.connected() {
			mtu = append(mtu, packetSizes(p)...)
		}
		if buffer := bufferFor(min(p.Local.Speed, p.Remote.Speed), p.RoundTrip()); buffer > need {
			need, farthest = buffer, p
		}
	}
	if severity == Error && len(reach) == 0 {
		reach = append(reach, unreachable(all[0], severity))
	}
	findings := checkPairs.orOK(reach, "%d of %d pairs connect both ways, and a job needs no other", working, len(all))
	if working > 0 || len(mtu) > 0 {
		findings = append(findings, checkMTU.orOK(mtu, "the two ends of each pair agree, and large packets get through")...)
	}
	if need > bufferFor(farthest.Local.Speed, typicalRoundTrip) {
		findings = append(findings, smallBuffers(need, fmt.Sprintf("to keep %s busy over a round trip of %v", farthest.Local.Device, farthest.RoundTrip()))...)
	}
	return findings
}

// RoundTrip is the least that either end measured, or zero.
func (p Pair) RoundTrip() time.Duration {
	return leastKnown(p.Outbound.roundTrip(), p.Inbound.roundTrip())
}

// LargestPacket is the largest IP packet that passed each way that was measured, or zero.
func (p Pair) LargestPacket() int {
	return leastKnown(p.Outbound.LargestPacket, p.Inbound.LargestPacket)
}

func leastKnown[T int | time.Duration](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

const portsAdvice = "FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE choose the ports"

func unreachable(p Pair, severity Severity) Finding {
	switch {
	case isRDMA(p.Local.Provider) && p.Local.family() != p.Remote.family():
		return checkPairs.found(severity, "%v cannot connect, so a job would use other rails or tcp: %s", p, p.Outbound.Problem).
			mend("give both hosts ports of one kind, with GIDs of one address family; weft info lists them, and FI_VERBS_GID_IDX chooses one")
	case isRDMA(p.Local.Provider) && !p.connected():
		return checkPairs.found(severity, "%v does not connect, so a job would use other rails or tcp: %s", p, p.Outbound.Problem).
			mend("compare the two ports in weft info: they need one link layer, GID type and partition, and on RoCE a route between them; on EFA, one security group")
	case p.Outbound.Connected:
		return checkPairs.found(severity, "%v connects only when this host dials: %s", p, p.Inbound.Problem).mend("open this host's firewall; %s", portsAdvice)
	case p.Inbound.Connected:
		return checkPairs.found(severity, "%v connects only when the other host dials: %s", p, p.Outbound.Problem).mend("open the other host's firewall; %s", portsAdvice)
	}
	return checkPairs.found(severity, "%v does not connect: %s", p, p.Outbound.Problem).
		mend("check its cable, switch, routes and firewalls, or leave it out of WEFT_RAILS")
}

func packetSizes(p Pair) (findings []Finding) {
	t := p.Outbound
	if t.Lost == 0 {
		t = p.Inbound
	}
	if t.Lost > 0 {
		findings = append(findings, checkMTU.found(Error, "%v drops large packets: a message of %d bytes arrives, and one of %d does not", p, t.Carried, t.Lost).
			mend("raise the MTU of each switch and router between to %d, or lower that of both interfaces to %d", min(p.Local.MTU, p.Remote.MTU), safeMTU(t, p.LargestPacket())))
	}
	if p.Local.MTU != p.Remote.MTU && p.Through == "" {
		findings = append(findings, checkMTU.found(Warning, "%v has MTU %d here and %d there, so the lower one counts", p, p.Local.MTU, p.Remote.MTU).
			mend("give both interfaces the same: ip link set DEVICE mtu N"))
	}
	return findings
}

// safeMTU is Ethernet's own if the result fits that, and otherwise one that surely passed.
func safeMTU(t EchoResult, largestPacket int) int {
	const ethernet, leastHeaders, mostHeaders = 1500, 40, 160
	const vlanTags = 8 // a switch may leave room for two, and let any frame use it
	switch {
	case ethernet <= largestPacket && largestPacket <= ethernet+vlanTags:
		return ethernet
	case largestPacket > 0 && largestPacket < t.Lost+mostHeaders:
		return largestPacket
	case t.Carried+leastHeaders <= ethernet && ethernet < t.Lost+mostHeaders:
		return ethernet
	}
	return t.Carried + leastHeaders
}
