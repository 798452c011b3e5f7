// Package verbs carries frames over InfiniBand, RoCE and Omni-Path, through
// rdma-core's libibverbs. Each active port is a rail.
//
// It needs no other provider to connect: each port has a datagram queue pair on
// which connections are asked for. Frames then go by reliable queue pairs, through
// registered buffers of which each device has a fixed number, about 3 MiB in all.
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
}

// A UnitPort names a port by number. Units count from 0, over the devices sorted
// by name. Ports count from 1.
type UnitPort struct{ Unit, Port int }

// Name implements [provider.Provider].
func (Provider) Name() string { return "verbs" }

// Open implements [provider.Provider].
func (p Provider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	if i := p.GIDIndex; i != nil && (*i < 0 || *i > maxGIDIndex) {
		return nil, fmt.Errorf("the GID index (FI_VERBS_GID_IDX) is %d, and must be from 0 to %d", *i, maxGIDIndex)
	}
	adapters, err := openAdapters()
	if err != nil {
		return nil, err
	}
	// The port takes over the adapters that it uses.
	defer closeAdapters(adapters)
	chosen, err := p.choose(adapters, options.Rails)
	if err != nil {
		return nil, err
	}
	pt, err := newPort(host, options, p.GIDIndex)
	if err != nil {
		return nil, err
	}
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
