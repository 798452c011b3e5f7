package main

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

// A conformOffer says which providers one side can check.
type conformOffer struct {
	Version   int               `json:"version"`
	Node      string            `json:"node"`
	Providers []offeredProvider `json:"providers"`
}

type offeredProvider struct {
	Name    string `json:"name"`
	Against string `json:"against"` // why it cannot be checked
	Travels bool   `json:"travels"` // it has a rail to other hosts
}

func offerOf(info fabric.Info) conformOffer {
	offer := conformOffer{Version: agendaVersion, Node: info.Node.String()}
	for _, p := range info.Providers {
		offered := offeredProvider{Name: p.Name}
		offered.Travels = slices.ContainsFunc(p.Rails, func(r provider.Rail) bool { return r.Scope == provider.Network })
		if p.Err != nil {
			offered.Against = p.Err.Error()
		}
		if p.Selected {
			offer.Providers = append(offer.Providers, offered)
		}
	}
	return offer
}

func (o conformOffer) find(name string) offeredProvider {
	for _, p := range o.Providers {
		if p.Name == name {
			return p
		}
	}
	return offeredProvider{Name: name, Against: "it is not selected"}
}

func (o conformOffer) against(name string) string { return o.find(name).Against }

func (o conformOffer) reasons() (err error) {
	for _, p := range o.Providers {
		if p.Against != "" {
			err = errors.Join(err, errors.New(p.Name+": "+p.Against))
		}
	}
	return err
}

// narrow rules out the providers that cannot join this side to the other.
func (o conformOffer) narrow(other conformOffer) {
	for i, ours := range o.Providers {
		switch theirs := other.find(ours.Name); {
		case ours.Against != "":
		case theirs.Against != "":
			o.Providers[i].Against = "on the other side, " + theirs.Against
		case o.Node != other.Node && (!ours.Travels || !theirs.Travels):
			o.Providers[i].Against = "it has no rail between these hosts"
		}
	}
}
