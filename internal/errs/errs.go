// Package errs holds the errors that the parts of the protocol share.
package errs

import (
	"errors"
	"fmt"
	"strings"
)

// Package fabric documents these.
var (
	PeerLost   = errors.New("peer lost")
	PeerClosed = errors.New("peer closed")
	Truncated  = errors.New("message truncated")
	Closed     = errors.New("closed")
	NoProvider = errors.New("no usable provider")
	Auth       = errors.New("authentication failed")
	Access     = errors.New("remote access denied")
	Misaligned = errors.New("misaligned atomic")
	Fault      = errors.New("bad memory")
	Protocol   = errors.New("protocol error")
	Limit      = errors.New("limit reached")
	Stale      = errors.New("stale: its outcome has been given already")
	Withdrawn  = errors.New("message withdrawn by its sender")
)

// FaultAdvice names the usual causes of a Fault.
const FaultAdvice = "is it a mapped file that was truncated, or is read-only?"

// Whose memory faulted.
var (
	LocalFault  = fmt.Errorf("%w: the buffer faulted: %s", Fault, FaultAdvice)
	RemoteFault = fmt.Errorf("%w: the peer's memory faulted: %s", Fault, FaultAdvice)
)

// Refusals of a handshake that decide whether to dial again.
var (
	Retry        = errors.New("it asked us to dial again")
	SessionEnded = errors.New("it has ended this conversation")
	Version      = Violation("run the same Weft on both sides")
	TooManyPeers = fmt.Errorf("%w: it has as many peers as an endpoint may: close some there", Limit)
)

// Violation says how a peer broke the protocol.
func Violation(what string) error { return fmt.Errorf("%w: %s", Protocol, what) }

// Lost is the error of a peer that is lost for this reason.
func Lost(reason error) error { return fmt.Errorf("%w: %w", PeerLost, reason) }

// A List is errors.Join on one line.
type List []error

func (l List) Unwrap() []error { return l }

func (l List) Error() string {
	if len(l) == 0 {
		return "none was selected"
	}
	texts := make([]string, len(l))
	for i, err := range l {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}
