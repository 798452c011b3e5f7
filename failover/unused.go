package failover

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/multirail"
)

// RDMA that never connects costs only speed while another path works, so nothing else would tell of it.

var errUnpaired = errors.New("the two hosts' ports are of different kinds: give both InfiniBand, or both RoCE with addresses of one family")

// warnOfUnusedDevice follows a dial that failed. A second failure means that the device's other routes have had their turn.
func (k *Connector) warnOfUnusedDevice(port *Port, failed *multirail.Route) {
	if port.Traits.Class != provider.RDMA || !k.paths.anyWorking || failed.Failures() < 2 || errors.Is(failed.Err, provider.ErrGone) {
		return
	}
	proven := func(r *multirail.Route) bool {
		return r.Proven() && r.Provider == port.Name && r.Local.Device == failed.Local.Device
	}
	if !slices.ContainsFunc(k.plan.Routes(), proven) && port.firstWarning(failed.Local.Device) {
		port.Log.Warn("an RDMA device has never reached a peer, so other paths carry its traffic",
			"peer", k.paths.Name, "route", failed.String(), "reason", failed.Err)
	}
}

// warnOfUnpairedPorts follows the first handshake.
func (k *Connector) warnOfUnpairedPorts() {
	for _, port := range k.paths.host.Ports {
		if port.Traits.Class != provider.RDMA || len(port.rails) == 0 || len(k.Addr.RailsOf(port.Name)) == 0 {
			continue
		}
		if !slices.ContainsFunc(k.plan.Routes(), func(r *multirail.Route) bool { return r.Provider == port.Name }) && port.firstWarning("") {
			port.Log.Warn("no RDMA device pairs with a peer's, so other paths carry its traffic", "peer", k.paths.Name, "reason", errUnpaired)
		}
	}
}

func (p *Port) firstWarning(device string) bool {
	if p.warned == nil {
		p.warned = map[string]bool{}
	}
	first := !p.warned[device]
	p.warned[device] = true
	return first
}
