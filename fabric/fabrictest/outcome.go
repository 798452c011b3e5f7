package fabrictest

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

// An outcome is an error, or nil, on its way to or from a procedure. From another
// process it keeps its text, and its answers to errors.Is and errors.As.
type outcome struct{ err error }

// causes are the errors that a rule or an engine may look for.
var causes = []error{
	context.Canceled, context.DeadlineExceeded, provider.ErrGone, provider.ErrCorrupt,
	fabric.ErrPeerLost, fabric.ErrPeerClosed, fabric.ErrTruncated, fabric.ErrClosed, fabric.ErrNoProvider,
	fabric.ErrAuth, fabric.ErrAccess, fabric.ErrMisaligned, fabric.ErrProtocol, fabric.ErrStale, fabric.ErrWithdrawn,
	fabric.ErrLimit,
}

// A remoteError stands for an error in the other process.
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

func (o outcome) GobEncode() ([]byte, error) {
	if o.err == nil {
		return nil, nil
	}
	e := remoteError{Text: o.err.Error()}
	for i, cause := range causes {
		if errors.Is(o.err, cause) {
			e.Causes |= 1 << i
		}
	}
	if op, ok := errors.AsType[*fabric.OpError](o.err); ok {
		e.Op, e.Peer = op.Op, op.Peer
	}
	return json.Marshal(e)
}

func (o *outcome) GobDecode(encoded []byte) error {
	if len(encoded) == 0 {
		return nil
	}
	e := new(remoteError)
	o.err = e
	return json.Unmarshal(encoded, e)
}

// An answer is the result of a procedure that can fail.
type answer[T any] struct {
	Value   T
	Outcome outcome
}

func answerOf[T any](value T, err error) answer[T] { return answer[T]{value, outcome{err}} }

func (a answer[T]) split() (T, error) { return a.Value, a.Outcome.err }
