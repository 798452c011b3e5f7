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
	ErrPeerLost = errs.ErrPeerLost
	// ErrPeerClosed means that the peer closed in good order.
	ErrPeerClosed = errs.ErrPeerClosed
	// ErrTruncated means that a message was longer than its buffer. The buffer is
	// full and the rest is dropped.
	ErrTruncated = errs.ErrTruncated
	// ErrClosed means that this side closed the endpoint or the peer.
	ErrClosed = errs.ErrClosed
	// ErrNoProvider means that no selected provider works here, or none of them
	// can reach the peer.
	ErrNoProvider = errs.ErrNoProvider
	// ErrAuth means that a secret or key was wrong or missing.
	ErrAuth = errs.ErrAuth
	// ErrAccess means that a key does not allow an access to remote memory.
	ErrAccess = errs.ErrAccess
	// ErrMisaligned means that the word of an atomic operation is not 8-byte aligned.
	ErrMisaligned = errs.ErrMisaligned
	// ErrFault means that a buffer or a region, here or at the peer, could not be read
	// or written: usually a mapped file that was truncated, or is read-only. Only that
	// operation fails.
	ErrFault = errs.ErrFault
	// ErrProtocol comes with ErrPeerLost when the peer sent something senseless,
	// or speaks another version of the wire protocol.
	ErrProtocol = errs.ErrProtocol
	// ErrLimit means that an operation would pass a limit on peers, pending requests,
	// regions or segments. It has had no effect, and the message says which.
	ErrLimit = errs.ErrLimit
	// ErrStale means that a Request or Message has given its outcome already.
	ErrStale = errs.ErrStale
	// ErrWithdrawn means that the sender cancelled a claimed message.
	ErrWithdrawn = errs.ErrWithdrawn
)
