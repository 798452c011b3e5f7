package fabrictest

import (
	"context"
	"errors"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

// causes are the errors that a rule or an engine may look for.
var causes = []error{
	context.Canceled, context.DeadlineExceeded, provider.ErrGone, provider.ErrCorrupt,
	fabric.ErrPeerLost, fabric.ErrPeerClosed, fabric.ErrTruncated, fabric.ErrClosed, fabric.ErrNoProvider,
	fabric.ErrAuth, fabric.ErrAccess, fabric.ErrMisaligned, fabric.ErrProtocol, fabric.ErrStale, fabric.ErrWithdrawn,
	fabric.ErrLimit,
}

// A remoteError is an error from the other process. It keeps the text, and the
// results of errors.Is and errors.As.
type remoteError struct {
	Text     string
	Causes   uint64 // a bit for each
	Op, Peer string // of its OpError
}

func (e *remoteError) Error() string { return e.Text }

func (e *remoteError) Unwrap() (wrapped []error) {
	for i, cause := range causes {
		if e.Causes>>i&1 != 0 {
			wrapped = append(wrapped, cause)
		}
	}
	if e.Op != "" {
		wrapped = append(wrapped, &fabric.OpError{Op: e.Op, Peer: e.Peer, Err: errors.New(e.Text)})
	}
	return wrapped
}

// portable converts an error, or nil, to one that package gob can send.
func portable(err error) error {
	if err == nil {
		return nil
	}
	e := &remoteError{Text: err.Error()}
	for i, cause := range causes {
		if errors.Is(err, cause) {
			e.Causes |= 1 << i
		}
	}
	if op, ok := errors.AsType[*fabric.OpError](err); ok {
		e.Op, e.Peer = op.Op, op.Peer
	}
	return e
}
