package handshake

import (
	"fmt"

	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// A Refusal is why an acceptor turns a connection down. The numbers are on the wire.
type Refusal uint64

// The reasons.
const (
	Admitted Refusal = iota
	WrongVersion
	WrongEndpoint
	WrongSecret
	NoKey
	SessionEnded
	Closing
	Retry
	TooManyPeers
	Unsealable
	SessionStalled
)

// Err explains the refusal to the dialler, given the acceptor's wire version.
func (r Refusal) Err(version uint64) error {
	switch r {
	case WrongVersion:
		return fmt.Errorf("%w: it speaks wire version %d and this endpoint %d", errs.ErrVersion, version, wire.Version)
	case WrongEndpoint:
		return errs.ErrOtherEndpoint
	case WrongSecret:
		return fmt.Errorf("%w: it refused our secret: check the address token, or WEFT_KEY on both sides", errs.ErrAuth)
	case NoKey:
		return fmt.Errorf("%w: it has no shared key: set WEFT_KEY there, or connect with its address token", errs.ErrAuth)
	case SessionEnded:
		return errs.ErrSessionEnded
	case SessionStalled:
		return fmt.Errorf("%w: %w", errs.ErrSessionEnded, errs.ErrOnlySmallFrames)
	case Closing:
		return errs.ErrPeerClosed
	case Retry:
		return errs.ErrRetry
	case TooManyPeers:
		return errs.ErrTooManyPeers
	case Unsealable:
		return errs.ErrUnsealable
	}
	return errs.Violation(fmt.Sprintf("it refused us for unknown reason %d", r))
}

// Header is the frame that carries the refusal.
func (r Refusal) Header() wire.Header {
	return wire.Header{Kind: wire.Refuse, A: uint64(r), B: wire.Version}
}
