package fabric

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/providers/efa"
	"github.com/weft-fabric/weft/providers/shm"
	"github.com/weft-fabric/weft/providers/tcp"
	"github.com/weft-fabric/weft/providers/verbs"
)

const (
	shmName   = "shm"
	efaName   = "efa"
	verbsName = "verbs"
	tcpName   = "tcp"
	coreName  = "core" // the engine, in the log
)

var providerName = regexp.MustCompile(`^[a-z0-9_-]{1,32}$`)

// A choice is a provider that an endpoint could use.
type choice struct {
	provider.Provider
	given    []string // those of its settings that someone set
	required bool     // going on without it would ignore a setting
	selected bool
}

// Open adds the settings to a failure, since a provider cannot know which
// variables they came from.
func (c choice) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	port, err := c.Provider.Open(host, options)
	if err != nil && len(c.given) > 0 {
		return nil, fmt.Errorf("with %s: %w", strings.Join(c.given, ", "), err)
	}
	return port, err
}

// A selection is what Config.Provider makes of the providers at hand.
type selection struct {
	choices []choice
	list    nameList
	lacking []string // the names in list that are no choice
}

func (s *settings) selectProviders() (selection, error) {
	choices, err := s.atHand(psmChoice{})
	if err != nil {
		return selection{}, err
	}
	sel := selection{choices: choices}
	have := sel.names()
	sel.list = parseNameList(s.Provider, have)
	if sel.list.psm {
		psm, err := s.readPSM()
		if err != nil {
			return selection{}, err
		}
		sel.list.add(shmName, psm.shm)
		sel.list.add(verbsName, psm.verbs)
		sel.choices, _ = s.atHand(psm) // which has succeeded once
	}
	s.accompanyEFA(&sel)
	for i, name := range have {
		sel.choices[i].selected = sel.list.allows(name)
	}
	for _, name := range sel.list.names {
		if !slices.Contains(have, name) {
			sel.lacking = append(sel.lacking, name)
		}
	}
	if s.Listen != "" && !sel.list.allows(tcpName) {
		return selection{}, s.blame(fieldListen, fmt.Errorf("only tcp listens on a port, and %v leaves it out; select tcp too", s.origins[fieldProvider]))
	}
	return sel, nil
}

// accompanyEFA adds shm to a list that names efa, since libfabric's efa has it built in.
// A provider that replaces ours comes alone.
func (s *settings) accompanyEFA(sel *selection) {
	replaced := slices.ContainsFunc(s.Providers, func(p provider.Provider) bool { return p.Name() == efaName })
	if replaced || sel.list.exclude || !sel.list.allows(efaName) || len(efa.Devices()) == 0 {
		return
	}
	others := slices.ContainsFunc(sel.names(), func(name string) bool { return name != efaName && sel.list.allows(name) })
	// Or else shm would hide the failure of the one provider that was asked for.
	c := &sel.choices[slices.Index(sel.names(), efaName)]
	c.required = c.required || !others
	sel.list.add(shmName, s.EFAShmTransfer == nil || *s.EFAShmTransfer)
}

// atHand lists the built-in providers, and then the user's.
func (s *settings) atHand(psm psmChoice) ([]choice, error) {
	choices := s.builtIns(psm)
	var own []string
	for i, p := range s.Providers {
		if p == nil {
			return nil, fmt.Errorf("Config.Providers[%d] is nil", i)
		}
		name := p.Name()
		switch {
		case !providerName.MatchString(name):
			return nil, fmt.Errorf("Config.Providers[%d] is named %q; use 1 to 32 lower-case letters, digits, hyphens and underscores", i, name)
		case name == coreName || slices.Contains(own, name):
			return nil, fmt.Errorf("Config.Providers[%d] is named %q, which is taken; rename it", i, name)
		case name == tcpName && s.Listen != "":
			return nil, s.blame(fieldListen, errors.New("Config.Providers replaces tcp; give the address to the replacement"))
		}
		own = append(own, name)
		if at := slices.IndexFunc(choices, func(c choice) bool { return c.Name() == name }); at >= 0 {
			choices[at] = choice{Provider: p}
		} else {
			choices = append(choices, choice{Provider: p})
		}
	}
	return choices, nil
}

func (s *settings) builtIns(psm psmChoice) []choice {
	// The rails are tcp's business alone, unless they may be another's devices.
	devices, efaDevices := len(rdma.Names()), len(efa.Devices())
	railsAreTCP := len(s.Rails) > 0 && len(s.Providers) == 0 && devices == 0
	verbsGiven := s.origins.Given(fieldVerbsInterfaces, fieldVerbsDevices, fieldVerbsGIDIndex, fieldVerbsPartition)
	if len(psm.ports) > 0 {
		verbsGiven = append(verbsGiven, s.origins.Given(fieldPSMMap)...)
	}
	return []choice{
		{
			Provider: shm.Provider{Dir: s.ShmDir, DisableCMA: s.ShmDisableCMA},
			given:    s.origins.Given(fieldShmDir),
			required: s.ShmDir != "",
		},
		{
			Provider: efa.Provider{Interfaces: s.EFAInterfaces},
			given:    s.origins.Given(fieldEFAInterfaces),
			// A cluster's settings also reach its login nodes, which have no devices to choose among.
			required: len(s.EFAInterfaces) > 0 && efaDevices > 0,
		},
		{
			Provider: verbs.Provider{
				Interfaces: s.VerbsInterfaces, Devices: s.VerbsDevices, GIDIndex: s.VerbsGIDIndex,
				PartitionKey: s.VerbsPartitionKey, TrafficClass: s.VerbsTrafficClass, ServiceLevel: s.VerbsServiceLevel, Timeout: s.VerbsTimeout,
				Ports: psm.ports, NearOnly: psm.nearOnly, MaxPorts: psm.maxPorts,
			},
			given:    verbsGiven,
			required: len(verbsGiven) > 0 && devices > efaDevices,
		},
		{
			Provider: tcp.Provider{Listen: s.Listen, Interface: s.TCPInterface, PortLow: s.TCPPortLow, PortHigh: s.TCPPortHigh},
			given:    s.origins.Given(fieldListen, fieldTCPInterface, fieldTCPPortLow, fieldTCPPortHigh, fieldRails),
			required: s.Listen != "" || s.TCPInterface != "" || s.TCPPortHigh != 0 || railsAreTCP,
		},
	}
}

func (sel selection) names() []string {
	names := make([]string, len(sel.choices))
	for i, c := range sel.choices {
		names[i] = c.Name()
	}
	return names
}

// whyEmpty explains a selection that has no provider in it.
func (sel selection) whyEmpty() string {
	mend := "the providers are " + strings.Join(sel.names(), ", ")
	if sel.list.exclude || len(sel.lacking) == 0 {
		return "the list selects none; " + mend
	}
	var reasons []string
	for _, name := range sel.lacking {
		reasons = append(reasons, fmt.Sprintf("%q is %v", name, whyLacking(name)))
	}
	return strings.Join(append(reasons, mend), "; ")
}
