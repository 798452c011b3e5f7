package fabric

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/engine"
	"github.com/weft-fabric/weft/internal/sys/node"
)

// Open starts an endpoint on every selected provider that works here. Fields of
// config that are unset come from the environment, and then from defaults.
//
// A setting that makes no sense is an error, which names it. If no provider
// works, or one fails whose own settings were given, the error wraps
// [ErrNoProvider] and gives the reasons.
func Open(config Config) (_ *Endpoint, err error) {
	setup, err := prepare(config)
	if err != nil {
		return nil, &OpError{Op: "open", Err: err}
	}
	defer func() {
		if err != nil {
			setup.log.close()
		}
	}()
	candidates, err := setup.candidates()
	if err != nil {
		return nil, &OpError{Op: "open", Err: err}
	}
	opened, err := engine.Open(engine.Config{
		Node:            setup.node,
		Providers:       candidates,
		Key:             setup.Key,
		OldKey:          setup.OldKey,
		Encrypt:         setup.policy(),
		PeerTimeout:     setup.PeerTimeout,
		Linger:          setup.Linger,
		UnmatchedBudget: setup.UnmatchedBudget,
		Rails:           setup.rails,
		Advertise:       setup.advertise,
		MaxRails:        setup.MaxRails,
		Log:             setup.log.of(coreName),
	})
	if err != nil {
		return nil, err
	}
	return &Endpoint{engine: opened, logFile: setup.log.file}, nil
}

// A setup is what the settings come to on this host.
type setup struct {
	*settings
	selection
	node      provider.ID
	rails     []string
	advertise []netip.AddrPort
	log       *logs
}

// prepare opens nothing but the log, which its caller must close.
func prepare(config Config) (s setup, err error) {
	s.settings, err = resolve(config, os.Getenv)
	if err != nil {
		return s, err
	}
	s.selection, err = s.selectProviders()
	if err != nil {
		return s, err
	}
	s.node, err = s.nodeIdentity()
	if err != nil {
		return s, err
	}
	s.rails, err = s.localRails(net.DefaultResolver.LookupNetIP)
	if err != nil {
		return s, err
	}
	s.advertise, err = resolveVia(s.Advertise)
	if err != nil {
		return s, s.blame(fieldAdvertise, err)
	}
	s.log, err = s.openLog(s.names())
	return s, err
}

// candidates lists the providers to open, of which there is at least one.
func (s setup) candidates() ([]engine.Candidate, error) {
	var candidates []engine.Candidate
	for _, c := range s.choices {
		if c.selected {
			candidates = append(candidates, engine.Candidate{
				Provider: c, Log: s.log.of(c.Name()), Required: c.required, Named: !s.list.exclude || len(c.given) > 0,
				NoLookups: s.hasNoKnownPort(c.Provider),
			})
		}
	}
	if len(candidates) == 0 {
		return nil, s.blame(fieldProvider, fmt.Errorf("%w: %s", ErrNoProvider, s.whyEmpty()))
	}
	for _, name := range s.lacking {
		s.log.of(coreName).Warn("ignoring a provider name", "setting", s.source(fieldProvider), "name", name, "reason", whyLacking(name))
	}
	return candidates, nil
}

// hasNoKnownPort is false for a user's own provider, of whose settings nothing is known.
func (s *settings) hasNoKnownPort(p provider.Provider) bool {
	isOwn := slices.ContainsFunc(s.Providers, func(own provider.Provider) bool { return own.Name() == p.Name() })
	return !isOwn && s.Listen == "" && (s.TCPPortHigh == 0 || s.TCPPortLow != s.TCPPortHigh)
}

func (s *settings) nodeIdentity() (id provider.ID, err error) {
	switch {
	case s.NodeID != "":
		return node.Named(s.NodeID), nil
	case s.ShmDir != "":
		id, err = node.OfDirectory(s.ShmDir)
		var bad *fs.PathError
		if errors.As(err, &bad) && bad.Path == s.ShmDir {
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
				return id, s.blame(fieldShmDir, errors.New("not a directory; create it, or name one that the peers share"))
			}
			return id, s.blame(fieldShmDir, bad.Err)
		}
	default:
		id, err = node.OfNamespace()
	}
	if err != nil {
		return id, fmt.Errorf("%w; mount /proc, or name this node in WEFT_NODE_ID", err)
	}
	return id, nil
}
