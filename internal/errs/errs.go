// Package errs holds the errors that the parts of the protocol share.
package errs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weft-fabric/weft/fabric/provider"
)

// Package fabric documents these.
var (
	ErrPeerLost   = errors.New("peer lost")
	ErrPeerClosed = errors.New("peer closed")
	ErrTruncated  = errors.New("message truncated")
	ErrClosed     = errors.New("closed")
	ErrNoProvider = errors.New("no usable provider")
	ErrAuth       = errors.New("authentication failed")
	ErrAccess     = errors.New("remote access denied")
	ErrMisaligned = errors.New("misaligned atomic")
	ErrFault      = errors.New("bad memory")
	ErrProtocol   = errors.New("protocol error")
	ErrLimit      = errors.New("limit reached")
	ErrStale      = errors.New("stale: its outcome has been given already")
	ErrWithdrawn  = errors.New("message withdrawn by its sender")
)

// FaultAdvice names the usual causes of an ErrFault.
const FaultAdvice = "is it a mapped file that was truncated, or is read-only?"

// Whose memory faulted.
var (
	ErrLocalFault  = fmt.Errorf("%w: the buffer faulted: %s", ErrFault, FaultAdvice)
	ErrRemoteFault = fmt.Errorf("%w: the peer's memory faulted: %s", ErrFault, FaultAdvice)
)

// Refusals of a handshake that decide whether to dial again.
var (
	ErrRetry         = errors.New("it asked us to dial again")
	ErrSessionEnded  = errors.New("it has ended this conversation")
	ErrOtherEndpoint = fmt.Errorf("%w: another endpoint has its address", provider.ErrGone)
	ErrNotWeft       = errors.New("something there takes connections, and does not answer as Weft does")
	ErrVersion       = Violation("run the same Weft on both sides")
	ErrUnsealable    = errors.New("one side has WEFT_ENCRYPT=require, and this provider cannot seal: allow tcp on both sides, or change that setting")
	ErrTooManyPeers  = fmt.Errorf("%w: it has as many peers as an endpoint may: close some there", ErrLimit)
)

// ErrOnlySmallFrames is why a peer is lost whose handshakes succeed and whose data never arrives.
var ErrOnlySmallFrames = errors.New("small frames pass and large ones do not: check that both hosts and every switch between them have the same MTU")

// Violation says how a peer broke the protocol.
func Violation(what string) error { return fmt.Errorf("%w: %s", ErrProtocol, what) }

// Lost is the error of a peer that is lost for this reason.
func Lost(reason error) error { return fmt.Errorf("%w: %w", ErrPeerLost, reason) }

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
