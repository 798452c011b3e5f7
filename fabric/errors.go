package fabric

import (
	"github.com/weft-fabric/weft/internal/engine"
	"github.com/weft-fabric/weft/internal/errs"
)

// OpError is the type of every error from an operation. Its fields are strings
// that name the operation (Op) and, where there is one, the peer (Peer) and its
// path (Path), and the cause (Err), which [errors.Is] reaches.
type OpError = engine.OpError

// The causes that a program may want to tell apart.
var (
	// ErrPeerLost means that the peer exited without closing, broke the protocol,
	// or could not be reached for the peer timeout.
	ErrPeerLost = errs.PeerLost
	// ErrPeerClosed means that the peer closed in good order.
	ErrPeerClosed = errs.PeerClosed
	// ErrTruncated means that a message was longer than its buffer. The buffer is
	// full and the rest is dropped.
	ErrTruncated = errs.Truncated
	// ErrClosed means that this side closed the endpoint or the peer.
	ErrClosed = errs.Closed
	// ErrNoProvider means that no selected provider works here, or none of them
	// can reach the peer.
	ErrNoProvider = errs.NoProvider
	// ErrAuth means that a secret or key was wrong or missing.
	ErrAuth = errs.Auth
	// ErrAccess means that a key does not allow an access to remote memory.
	ErrAccess = errs.Access
	// ErrMisaligned means that the word of an atomic operation is not 8-byte aligned.
	ErrMisaligned = errs.Misaligned
	// ErrFault means that a buffer or a region, here or at the peer, could not be read
	// or written: usually a mapped file that was truncated, or is read-only. Only that
	// operation fails.
	ErrFault = errs.Fault
	// ErrProtocol comes with ErrPeerLost when the peer sent something senseless,
	// or speaks another version of the wire protocol.
	ErrProtocol = errs.Protocol
	// ErrLimit means that an operation would pass a limit on peers, pending requests,
	// regions or segments. It has had no effect, and the message says which.
	ErrLimit = errs.Limit
	// ErrStale means that a Request or Message has given its outcome already.
	ErrStale = errs.Stale
	// ErrWithdrawn means that the sender cancelled a claimed message.
	ErrWithdrawn = errs.Withdrawn
)
