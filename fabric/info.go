package fabric

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/engine"
	"github.com/weft-fabric/weft/internal/handshake"
)

// Info is what [Inspect] finds on this host.
type Info struct {
	Node      provider.ID // equal for endpoints that may share memory
	Providers []ProviderInfo
	Encrypt   string // "on", "off" or "require"
	Err       error  // why Open would fail; it wraps ErrNoProvider
}

// ProviderInfo says what a provider offers here, or why it offers nothing.
type ProviderInfo struct {
	Name     string
	Selected bool // by Config.Provider
	Rails    []provider.Rail
	Err      error // why Open would go without it
}

// Inspect reports what Open would find, by opening each selected provider for a
// moment. It fails only if a setting makes no sense.
func Inspect(config Config) (Info, error) {
	setup, err := prepare(config)
	if err != nil {
		return Info{}, &OpError{Op: "inspect", Err: err}
	}
	defer setup.log.close()

	info := Info{Node: setup.node, Encrypt: [...]string{handshake.On: "on", handshake.Off: "off", handshake.Require: "require"}[setup.policy()]}
	usable := false
	for _, c := range setup.choices {
		found := ProviderInfo{Name: c.Name(), Selected: c.selected}
		if c.selected {
			found.Rails, found.Err = setup.probe(c)
			usable = usable || found.Err == nil
			if found.Err != nil && c.required {
				info.Err = fmt.Errorf("%w: %s: %w", ErrNoProvider, c.Name(), found.Err)
			}
		} else {
			found.Err = fmt.Errorf("left out by %v", setup.origins[fieldProvider])
		}
		info.Providers = append(info.Providers, found)
	}
	if _, err := setup.candidates(); err != nil {
		info.Err = err
	} else if !usable && info.Err == nil {
		info.Err = fmt.Errorf("%w: none of those selected works here", ErrNoProvider)
	}
	return info.withAbsent(setup.selection), nil
}

// withAbsent adds the providers that a user asked for, but this version lacks.
func (info Info) withAbsent(sel selection) Info {
	for _, name := range sel.lacking {
		if !sel.list.exclude {
			info.Providers = append(info.Providers, ProviderInfo{Name: name, Selected: true, Err: whyLacking(name)})
		}
	}
	return info
}

func (s setup) probe(p provider.Provider) ([]provider.Rail, error) {
	options := provider.Options{Node: s.node, Log: s.log.of(p.Name()), Rails: s.rails}
	rand.Read(options.Endpoint[:])
	port, err := p.Open(idleHost{}, options)
	if err != nil {
		return nil, err
	}
	if port.Traits().Class == provider.RDMA && s.policy() == handshake.Require {
		return nil, errors.Join(engine.ErrNotSealed, port.Close())
	}
	rails := slices.Clone(port.Rails())
	return rails, port.Close()
}

// idleHost serves a Port that is never polled, so that only Wake can be called.
type idleHost struct{}

func (idleHost) Accept(provider.Conn) provider.Sink { return nil }
func (idleHost) RailsChanged()                      {}
func (idleHost) Wake()                              {}
