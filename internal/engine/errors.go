package engine

import (
	"errors"
	"fmt"
	"strings"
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

// An OpError says which operation failed, with whom, and why.
type OpError struct {
	Op   string
	Peer string // the peer's short name, if there is one
	Path string // the path last used to that peer, if any
	Err  error
}

func (e *OpError) Error() string {
	text := "weft: " + e.Op
	if e.Peer != "" {
		text += " " + e.Peer
	}
	if e.Path != "" {
		text += " by " + e.Path
	}
	return text + ": " + e.Err.Error()
}

// Unwrap returns the cause.
func (e *OpError) Unwrap() error { return e.Err }

// opError wraps the cause of a failed operation. The peer may be nil.
func opError(op string, p *Peer, cause error) error {
	err := &OpError{Op: op, Err: cause}
	if p != nil {
		err.Peer = p.name
		if p.lastRoute != nil {
			err.Path = p.lastRoute.String()
		}
	}
	return err
}

// A reasonList is errors.Join on one line.
type reasonList []error

func (l reasonList) Unwrap() []error { return l }

func (l reasonList) Error() string {
	if len(l) == 0 {
		return "none was selected"
	}
	texts := make([]string, len(l))
	for i, err := range l {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}

func violation(what string) error { return fmt.Errorf("%w: %s", ErrProtocol, what) }

const faultAdvice = "is it a mapped file that was truncated, or is read-only?"

var (
	errForeignPeer = errors.New("the peer belongs to another endpoint")
	errFaultHere   = fmt.Errorf("%w: the buffer faulted: %s", ErrFault, faultAdvice)
	errFaultThere  = fmt.Errorf("%w: the peer's memory faulted: %s", ErrFault, faultAdvice)
	errDeclined    = fmt.Errorf("%w: it does not have this space open", ErrPeerClosed)
)
