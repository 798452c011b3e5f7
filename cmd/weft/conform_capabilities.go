package main

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

// capabilities says which providers one side can check.
type capabilities struct {
	Version   int                  `json:"version"`
	Node      string               `json:"node"`
	Providers []providerCapability `json:"providers"`
}

type providerCapability struct {
	Name      string `json:"name"`
	Unusable  string `json:"unusable"`   // why it cannot be checked
	InterHost bool   `json:"inter_host"` // it has a rail to other hosts
}

func capabilitiesOf(info fabric.Info) capabilities {
	caps := capabilities{Version: controlVersion, Node: info.Node.String()}
	for _, p := range info.Providers {
		capability := providerCapability{Name: p.Name}
		capability.InterHost = slices.ContainsFunc(p.Rails, func(r provider.Rail) bool { return r.Scope == provider.Network })
		if p.Err != nil {
			capability.Unusable = p.Err.Error()
		}
		if p.Selected {
			caps.Providers = append(caps.Providers, capability)
		}
	}
	return caps
}

func (o capabilities) find(name string) providerCapability {
	for _, p := range o.Providers {
		if p.Name == name {
			return p
		}
	}
	return providerCapability{Name: name, Unusable: "it is not selected"}
}

func (o capabilities) unusable(name string) string { return o.find(name).Unusable }

func (o capabilities) reasons() (err error) {
	for _, p := range o.Providers {
		if p.Unusable != "" {
			err = errors.Join(err, errors.New(p.Name+": "+p.Unusable))
		}
	}
	return err
}

// intersect rules out the providers that cannot join this side to the other.
func (o capabilities) intersect(other capabilities) {
	for i, ours := range o.Providers {
		switch theirs := other.find(ours.Name); {
		case ours.Unusable != "":
		case theirs.Unusable != "":
			o.Providers[i].Unusable = "on the other side, " + theirs.Unusable
		case o.Node != other.Node && (!ours.InterHost || !theirs.InterHost):
			o.Providers[i].Unusable = "it has no rail between these hosts"
		}
	}
}
