package main

import (
	"fmt"
	"net/netip"
	"strings"
	"text/tabwriter"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/cli/doctor"
	"github.com/weft-fabric/weft/providers/efa"
	"github.com/weft-fabric/weft/providers/tcp"
	"github.com/weft-fabric/weft/providers/verbs"
)

type hostReport struct {
	Node      string           `json:"node"`
	Providers []providerReport `json:"providers"`
}

type providerReport struct {
	Name       string             `json:"name"`
	Available  bool               `json:"available"`
	Reason     string             `json:"reason,omitempty"`
	Note       string             `json:"note,omitempty"`
	Test       string             `json:"test,omitempty"` // a command for two real hosts
	Rails      []railReport       `json:"rails,omitempty"`
	Devices    []verbs.DeviceInfo `json:"devices,omitempty"`
	EFADevices []efa.DeviceInfo   `json:"efa_devices,omitempty"`
}

type railReport struct {
	Device string       `json:"device"`
	Subnet netip.Prefix `json:"subnet,omitzero"`
	Scope  string       `json:"scope"`
	Kind   string       `json:"kind,omitempty"`
	Far    bool         `json:"far,omitempty"`
	Sealed bool         `json:"sealed"` // with a peer that has the same settings
}

var scopeNames = map[provider.Scope]string{provider.Network: "network", provider.Loopback: "loopback", provider.Node: "node"}

func hostReportOf(info fabric.Info, withRails bool) hostReport {
	report := hostReport{Node: info.Node.String(), Providers: []providerReport{}}
	for _, p := range info.Providers {
		entry := providerReport{Name: p.Name, Available: p.Err == nil}
		if p.Err != nil {
			entry.Reason = strings.ReplaceAll(p.Err.Error(), "\n", "; ") // each device has a line
		}
		if withRails {
			for _, rail := range p.Rails {
				sealed := p.Name == (tcp.Provider{}).Name() && rail.Scope == provider.Network && info.Encrypt != "off"
				entry.Rails = append(entry.Rails, railReport{rail.Device, rail.Subnet, scopeNames[rail.Scope], doctor.KindName(rail.Kind), rail.Far, sealed})
			}
		}
		if withRails && p.Selected && p.Name == (verbs.Provider{}).Name() {
			entry.Devices, _ = doctor.VerbsSettings().Describe() // the entry has the reason already
		}
		if p.Name == (efa.Provider{}).Name() {
			entry.Note, entry.Test = efaNote, efaTest
			if withRails && p.Selected {
				entry.EFADevices = efa.Describe()
			}
		}
		report.Providers = append(report.Providers, entry)
	}
	return report
}

func (r hostReport) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "node: %s\n", r.Node)
	for _, p := range r.Providers {
		fmt.Fprintf(table, "provider: %s\n", p.Name)
		if p.Note != "" {
			fmt.Fprintf(table, "    note: %s\n    to test two instances: %s\n", p.Note, p.Test)
		}
		if !p.Available {
			fmt.Fprintf(table, "    %s\n", p.status())
		}
		for _, rail := range p.Rails {
			subnet, reach := "-", rail.Scope
			if rail.Subnet.IsValid() {
				subnet = rail.Subnet.String()
			}
			if rail.Kind != "" {
				reach += ", " + rail.Kind
			}
			if rail.Sealed {
				reach += ", sealed"
			} else if rail.Scope == scopeNames[provider.Network] {
				reach += ", not sealed"
			}
			if rail.Far {
				reach += ", on another NUMA node"
			}
			fmt.Fprintf(table, "    device: %s\t%s\t%s\n", rail.Device, subnet, reach)
		}
		for _, device := range p.Devices {
			describeRDMADevice(table, device)
		}
		for _, device := range p.EFADevices {
			describeEFADevice(table, device)
		}
	}
	_ = table.Flush() // a Builder takes every write
	return text.String()
}

func (r hostReport) list() string {
	var text strings.Builder
	for _, p := range r.Providers {
		fmt.Fprintf(&text, "%s: %s\n", p.Name, p.status())
	}
	return text.String()
}

func (p providerReport) status() string {
	switch {
	case !p.Available:
		return "unavailable: " + p.Reason
	case p.Note != "":
		return "available (" + p.Note + ")"
	}
	return "available"
}
