package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
)

// What a program, or its peers, may ask of one endpoint. docs/limits.md states these.
const (
	maxPeers    = 1 << 16 // live ones
	maxUnproven = 4096    // connections that have proved nothing yet
	maxReceives = 1 << 20 // that wait for a message
	maxOutgoing = 1 << 20 // pending sends and accesses, for each peer
)

// maxFlows leaves most of the process's descriptors to peers, and to the program.
func maxFlows() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it cannot fail
	return int(min(4096, limit.Cur/8))
}

var (
	errTooManyPeers    = fmt.Errorf("%w: the endpoint has %d peers: close some, or spread them over more endpoints", errs.ErrLimit, maxPeers)
	errTooManyReceives = fmt.Errorf("%w: %d receives are posted: wait for some before posting more", errs.ErrLimit, maxReceives)
	errTooManyDiscards = fmt.Errorf("%w: %d discards are posted: cancel some, or let one match many tags", errs.ErrLimit, maxReceives)
	errTooManyOutgoing = fmt.Errorf("%w: %d operations on this peer are pending: wait for some before posting more", errs.ErrLimit, maxOutgoing)

	errForeignPeer = errors.New("the peer belongs to another endpoint")
	errDeclined    = fmt.Errorf("%w: it does not have this space open", errs.ErrPeerClosed)
	errDrained     = fmt.Errorf("%w: the endpoint has drained", errs.ErrClosed)
	errOverspent   = errs.Violation("it sent more than its credit")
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
		err.Peer, err.Path = p.paths.Name, p.paths.LastUsed()
	}
	return err
}

// withBudgetAdvice adds to the cause of a wait that ends, if a full budget may be why it had no outcome.
func (e *Endpoint) withBudgetAdvice(o *op, cause error) error {
	switch p := o.peer; {
	case o.kind == sendOp && p.out.credit.Tight(),
		o.kind == writeOp && p.out.credit.Tight() && p.rma.Initiator.AwaitsCredit():
		return fmt.Errorf("%w: the peer's budget for unmatched messages is full of ours: it must receive or Discard them", cause)
	case o.kind == recvOp && o.owner == nil, o.kind == claimOp, o.kind == queueOp:
		return e.withBlockedPeer(p, cause)
	}
	return cause
}

// withBlockedPeer is that for a wait for a message from the peer or, for nil, from any.
func (e *Endpoint) withBlockedPeer(p *Peer, cause error) error {
	if p == nil && e.totals.Unmatched.Bytes >= credit.Floor {
		if i := slices.IndexFunc(e.peers.list, func(p *Peer) bool { return p.in.credit.Blocked() }); i >= 0 {
			p = e.peers.list[i]
		}
	}
	if p == nil || !p.in.credit.Blocked() {
		return cause
	}
	return fmt.Errorf("%w: %s is held up, since the budget (WEFT_UNMATCHED_BUDGET) is full, with %d of its messages unreceived: receive or Discard those",
		cause, p.paths.Name, p.in.unmatched.Messages)
}

func isContextError(err error) bool {
	return err != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded))
}
