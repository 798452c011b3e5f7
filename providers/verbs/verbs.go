// Package verbs carries frames over InfiniBand, RoCE and Omni-Path, through
// rdma-core's libibverbs. Each active port is a rail.
//
// It needs no other provider to connect: each port has a datagram queue pair on
// which connections are asked for. Frames then go by reliable queue pairs, through
// registered buffers of which each device has about 3 MiB.
// Bulk data is read straight from the peer's memory.
package verbs

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/fabric/provider"
)

// Provider opens RDMA ports. The zero value uses every one; each field that is set
// narrows the choice.
type Provider struct {
	// Interfaces chooses ports by network interface, as FI_VERBS_IFACE does. An item
	// that is the name of one picks only that; any other is a prefix.
	Interfaces []string

	// Devices chooses by prefixes of device names, in any case, as
	// FI_VERBS_DEVICE_NAME does.
	Devices []string

	// GIDIndex is the entry of each port's GID table to use, from 0 to 255, as in
	// FI_VERBS_GID_IDX. Nil prefers RoCE v2 with IPv4, and then with routable IPv6.
	GIDIndex *int

	// Ports lists the ports to use, as PSM2_MULTIRAIL_MAP does. One that is missing
	// or not active is an error.
	Ports []UnitPort

	// NearOnly leaves out ports on other NUMA nodes, unless all are.
	NearOnly bool

	// MaxPorts, unless zero, is the most ports to use. Near ones come first.
	MaxPorts int

	// PartitionKey is the InfiniBand partition to use, as in WEFT_VERBS_PKEY. Its top bit does not
	// count. Nil takes the first of which a port is a full member, or else its first.
	PartitionKey *int

	// TrafficClass is from 0 to 255, as in WEFT_VERBS_TRAFFIC_CLASS. Nil takes the one that each
	// RoCE port has been given, or else 0.
	TrafficClass *int

	// ServiceLevel is from 0 to 15, as in WEFT_VERBS_SERVICE_LEVEL. Nil is 0.
	ServiceLevel *int

	// Timeout has a lost packet sent again after 4.096 µs times two to this power, from 8 to 22,
	// as in WEFT_VERBS_TIMEOUT. Nil is 16.
	Timeout *int

	system system // nil for this host's
}

// A UnitPort names a port by number. Units count from 0, over the devices sorted
// by name. Ports count from 1.
type UnitPort struct{ Unit, Port int }

// Name implements [provider.Provider].
func (Provider) Name() string { return "verbs" }

// Open implements [provider.Provider].
func (p Provider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	if err := p.checkRanges(); err != nil {
		return nil, err
	}
	if p.system == nil {
		p.system = thisHost{}
	}
	adapters, err := p.openAdapters()
	if err != nil {
		return nil, err
	}
	// The port takes over the adapters that it uses.
	defer closeAdapters(adapters)
	chosen, err := p.choose(adapters, options.Rails)
	if err != nil {
		return nil, err
	}
	pt, err := newPort(host, options, p)
	if err != nil {
		return nil, err
	}
	pt.listenForExits(p.system.OpenManager, chosen)
	var failures []error
	for _, c := range chosen {
		if err := pt.addDevice(c.adapter, c.ports); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.adapter.name, err))
		}
	}
	if len(failures) > 0 && (len(pt.Rails()) == 0 || len(p.Ports) > 0) {
		return nil, errors.Join(append(failures, pt.Close())...)
	}
	for _, err := range failures {
		options.Log.Warn("an RDMA device is left unused", "reason", err)
	}
	return pt, nil
}
