package verbs

import (
	"net/netip"

	"github.com/weft-fabric/weft/internal/rdma/common"
)

// DeviceInfo describes an RDMA device.
type DeviceInfo struct {
	Name    string     `json:"name"`
	Problem string     `json:"problem,omitempty"` // why it is unusable, and the mend
	Ports   []PortInfo `json:"ports,omitempty"`
}

// PortInfo describes one port of a device.
type PortInfo struct {
	Number       int               `json:"number"`
	State        string            `json:"state"`
	Problem      string            `json:"problem,omitempty"`
	LinkLayer    string            `json:"link_layer"`
	Rate         string            `json:"rate"` // as the kernel words it
	MTU          int               `json:"mtu"`
	LID          uint16            `json:"lid,omitempty"`
	PartitionKey uint16            `json:"partition_key,omitempty"` // on InfiniBand
	TrafficClass uint8             `json:"traffic_class,omitempty"` // on RoCE
	ServiceLevel uint8             `json:"service_level"`
	Timeout      uint8             `json:"timeout"` // as in [Provider.Timeout]
	Interface    string            `json:"interface,omitempty"`
	Far          bool              `json:"far,omitempty"` // on another NUMA node
	GIDs         []GIDInfo         `json:"gids"`
	Counters     map[string]uint64 `json:"counters"`
}

// GIDInfo describes one entry of a port's GID table.
type GIDInfo struct {
	Index     int        `json:"index"`
	GID       netip.Addr `json:"gid"`
	Type      string     `json:"type"`
	Interface string     `json:"interface,omitempty"`
	Default   bool       `json:"default,omitempty"` // used unless settings choose another
}

// Describe lists every RDMA device in the order of [UnitPort], or says why there
// is none.
func Describe() ([]DeviceInfo, error) { return Provider{}.Describe() }

// Describe is like the function [Describe], but gives each port the partition, traffic class,
// service level and timeout that p would use on it. It also lists the ports that p leaves out.
func (p Provider) Describe() ([]DeviceInfo, error) {
	if err := p.checkRanges(); err != nil {
		return nil, err
	}
	if p.system == nil {
		p.system = thisHost{}
	}
	adapters, err := p.openAdapters()
	defer closeAdapters(adapters)
	var devices []DeviceInfo
	for _, a := range adapters {
		info := DeviceInfo{Name: a.name}
		if a.err != nil {
			info.Problem = a.err.Error()
		}
		for _, state := range a.ports {
			port := state.describe()
			port.ServiceLevel, port.Timeout = valueOr(p.ServiceLevel, 0), p.ackTimeout()
			info.Ports = append(info.Ports, port)
		}
		devices = append(devices, info)
	}
	return devices, err
}

func (s portState) describe() PortInfo {
	info := PortInfo{
		Number: s.number, State: s.State.String(), LinkLayer: "InfiniBand", MTU: s.MTU.Bytes(),
		Rate: common.Rate(s.device, s.number),
		LID:  s.LID, Interface: s.netdev, Far: s.far, Counters: common.Counters(s.device, s.number),
	}
	if s.Ethernet {
		info.LinkLayer, info.TrafficClass = "Ethernet", s.trafficClass
	} else {
		info.PartitionKey = s.partition.key
	}
	source, err := s.source(nil)
	if err != nil {
		info.Problem = err.Error()
	}
	for _, g := range s.gids {
		if g.foreign {
			continue
		}
		info.GIDs = append(info.GIDs, GIDInfo{
			Index: int(g.Index), GID: netip.AddrFrom16(g.Value), Type: g.Type.String(),
			Interface: g.netdev, Default: err == nil && g.Index == source.Index,
		})
	}
	return info
}
