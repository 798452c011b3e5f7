// Package efa carries frames over AWS's Elastic Fabric Adapter, through rdma-core's
// libibverbs and libefa. Each device is a rail.
//
// It is tested against a stand-in for those libraries, and has not run on hardware.
//
// An endpoint has one queue pair of scalable reliable datagrams (SRD) on each device,
// which reaches every peer. A connection is only a small record at each end, and an
// address handle that it shares with all others to the same remote device. Frames go
// through a fixed number of registered buffers, about 3 MiB for each device, and
// arrive in any order. Bulk data is read straight from the peer's memory, where
// both devices can do that.
package efa

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
	"github.com/weft-fabric/weft/internal/sys/topology"
)

// maxDevices leaves room in an endpoint's address for tcp to stand by, on instances
// that have 32.
const maxDevices = provider.MaxRails / 2

// Provider opens EFA devices. The zero value uses every one.
type Provider struct {
	// Interfaces chooses devices by name, as FI_EFA_IFACE does. The item "all" is every one.
	Interfaces []string
}

// Name implements [provider.Provider].
func (Provider) Name() string { return "efa" }

// Devices lists this machine's EFA devices in order, without loading any library.
func Devices() []string {
	return slices.DeleteFunc(rdma.Names(), func(name string) bool { return !common.IsEFA(name) })
}

var errNoDevice = errors.New("there is no EFA device: launch an instance of a type that has EFA, with an EFA network interface, and load the efa driver")

// Open implements [provider.Provider].
func (p Provider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	names, err := p.choose(Devices(), options)
	if err != nil {
		return nil, err
	}
	pt, err := newPort(host, options)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, name := range names {
		if len(pt.devices) == maxDevices {
			options.Log.Info("an EFA device is left unused", "device", name, "reason", "an endpoint uses at most 16: choose them with FI_EFA_IFACE")
		} else if err := pt.addDevice(name); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	if len(pt.devices) == 0 {
		return nil, errors.Join(append(failures, pt.Close())...)
	}
	for _, err := range failures {
		options.Log.Warn("an EFA device is left unused", "reason", err)
	}
	return pt, nil
}

// choose applies the settings. Devices on this process's NUMA node come first.
func (p Provider) choose(all []string, options provider.Options) ([]string, error) {
	if len(all) == 0 {
		return nil, errNoDevice
	}
	var wanted []string
	for _, item := range p.Interfaces {
		// fi_info lists a device by the name of its domain.
		switch name := strings.TrimSuffix(item, "-rdm"); {
		case strings.EqualFold(name, "all"):
			wanted = append(wanted, all...)
		case slices.Contains(all, name):
			wanted = append(wanted, name)
		default:
			options.Log.Warn("FI_EFA_IFACE names a device that is not here", "name", item, "devices", all)
		}
	}
	var near, far []string
	for _, name := range all {
		switch {
		case len(p.Interfaces) > 0 && !slices.Contains(wanted, name), !(provider.Rail{Device: name}).In(options.Rails):
		case topology.FarRDMADevice(name):
			far = append(far, name)
		default:
			near = append(near, name)
		}
	}
	if len(near)+len(far) == 0 {
		return nil, fmt.Errorf("none of the EFA devices %v is selected: check FI_EFA_IFACE and WEFT_RAILS", all)
	}
	return append(near, far...), nil
}
