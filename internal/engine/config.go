package engine

import (
	"log/slog"
	"net/netip"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/handshake"
)

// Config is an endpoint's settings, with every default filled in.
type Config struct {
	Node            provider.ID
	Providers       []Candidate
	Key             string // empty: host:port addresses are refused
	OldKey          string
	Encrypt         handshake.Policy
	PeerTimeout     time.Duration
	Linger          time.Duration
	UnmatchedBudget int
	Rails           []string // as provider.Options.Rails
	Advertise       []netip.AddrPort
	MaxRails        int // zero: no cap
	Log             *slog.Logger
}

// A Candidate is a provider that Open should try.
type Candidate struct {
	Provider provider.Provider
	Log      *slog.Logger

	// Required makes Open fail without this provider. Otherwise it fails only if
	// no candidate opens.
	Required bool

	// Named says that the user asked for it, so going without it is worth a warning.
	Named bool

	// NoLookups says that it has no well-known address. If it answered calls to a host and port
	// all the same, someone in between could pass it off as any server with the same key.
	NoLookups bool
}
