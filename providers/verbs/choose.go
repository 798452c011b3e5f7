package verbs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A choice is an adapter and the ports of it to use.
type choice struct {
	adapter *adapter
	ports   []selection
}

// A selection is a port, and the test for which of its GIDs the settings allow.
type selection struct {
	portState
	allows func(gidEntry) bool
}

// narrow drops the GIDs that are not allowed from a state of the selected port.
func (s selection) narrow(state portState) portState {
	state.gids = slices.DeleteFunc(slices.Clone(state.gids), func(g gidEntry) bool { return !s.allows(g) })
	return state
}

// choose applies the settings. Ports that are down stay in, since they may come
// up, but at least one must work. Adapters with a working port come first.
func (p Provider) choose(adapters []*adapter, rails []string) ([]choice, error) {
	ports, reasons, err := p.candidates(adapters)
	if err != nil {
		return nil, err
	}
	var working, down []selection
	for _, state := range ports {
		s, ok := p.filter(state, ports, rails)
		if !ok {
			continue
		}
		if _, err := s.source(p.GIDIndex); err != nil {
			down, reasons = append(down, s), append(reasons, err)
		} else {
			working = append(working, s)
		}
	}
	switch {
	case len(working) == 0 && len(reasons) == 0:
		return nil, fmt.Errorf("none of the RDMA ports %v is selected: check FI_VERBS_IFACE, FI_VERBS_DEVICE_NAME and WEFT_RAILS", describePorts(ports))
	case len(working) == 0, len(p.Ports) > 0 && len(reasons) > 0:
		return nil, errors.Join(reasons...)
	}
	return groupByAdapter(adapters, p.limit(working, down)), nil
}

// candidates lists the ports to choose from, and why any device has none to offer.
func (p Provider) candidates(adapters []*adapter) (ports []portState, unusable []error, err error) {
	if len(p.Ports) == 0 {
		for _, a := range adapters {
			ports = append(ports, a.ports...)
			if a.err != nil && p.wantsDevice(a.name) {
				unusable = append(unusable, fmt.Errorf("%s: %w", a.name, a.err))
			}
		}
		return ports, unusable, nil
	}
	for i, want := range p.Ports {
		if want.Unit < 0 || want.Unit >= len(adapters) {
			return nil, nil, fmt.Errorf("PSM2_MULTIRAIL_MAP names unit %d, but the units here are 0 to %d", want.Unit, len(adapters)-1)
		}
		switch a := adapters[want.Unit]; {
		case a.err != nil:
			return nil, nil, fmt.Errorf("%s: %w", a.name, a.err)
		case want.Port < 1 || want.Port > len(a.ports):
			return nil, nil, fmt.Errorf("PSM2_MULTIRAIL_MAP names port %d of %s, whose ports are 1 to %d", want.Port, a.name, len(a.ports))
		case !slices.Contains(p.Ports[:i], want):
			ports = append(ports, a.ports[want.Port-1])
		}
	}
	return ports, nil, nil
}

func (p Provider) wantsDevice(name string) bool {
	return len(p.Devices) == 0 || slices.ContainsFunc(p.Devices, func(prefix string) bool {
		return strings.HasPrefix(strings.ToLower(name), strings.ToLower(prefix))
	})
}

func (p Provider) wantsInterface(name string, all []portState) bool {
	return len(p.Interfaces) == 0 || slices.ContainsFunc(p.Interfaces, func(item string) bool {
		exact := slices.ContainsFunc(all, func(s portState) bool {
			return s.netdev == item || slices.ContainsFunc(s.gids, func(g gidEntry) bool { return g.netdev == item })
		})
		return name == item || !exact && strings.HasPrefix(name, item)
	})
}

// filter works GID by GID, so that naming a VLAN or an address picks its GID.
func (p Provider) filter(state portState, all []portState, rails []string) (selection, bool) {
	s := selection{allows: func(g gidEntry) bool {
		if g.netdev == "" {
			g.netdev = state.netdev
		}
		names := []string{state.name(), state.device, g.netdev, g.subnet.Addr().String()}
		listed := len(rails) == 0 || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(rails, name) })
		return listed && p.wantsInterface(g.netdev, all)
	}}
	s.portState = s.narrow(state)
	return s, p.wantsDevice(state.device) && (len(s.gids) > 0 || s.allows(gidEntry{}))
}

// limit applies NearOnly and MaxPorts.
func (p Provider) limit(working, down []selection) []selection {
	isFar := func(s selection) bool { return s.far }
	near := slices.DeleteFunc(slices.Clone(working), isFar)
	far := slices.DeleteFunc(working, func(s selection) bool { return !s.far })
	if p.NearOnly && len(near) > 0 {
		far, down = nil, slices.DeleteFunc(down, isFar)
	}
	ports := slices.Concat(near, far, down)
	if p.MaxPorts > 0 {
		return ports[:min(len(ports), p.MaxPorts)]
	}
	return ports
}

func groupByAdapter(adapters []*adapter, ports []selection) []choice {
	var choices []choice
	for _, s := range ports {
		i := slices.IndexFunc(choices, func(c choice) bool { return c.adapter.name == s.device })
		if i < 0 {
			owner := slices.IndexFunc(adapters, func(a *adapter) bool { return a.name == s.device })
			i, choices = len(choices), append(choices, choice{adapter: adapters[owner]})
		}
		choices[i].ports = append(choices[i].ports, s)
	}
	return choices
}

func describePorts(ports []portState) []string {
	var names []string
	for _, s := range ports {
		if s.netdev == "" {
			names = append(names, s.name())
		} else {
			names = append(names, s.name()+"("+s.netdev+")")
		}
	}
	return names
}
