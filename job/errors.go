package job

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"slices"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/namedir"
)

// The causes that a program may want to tell apart, beside those of package fabric.
var (
	// ErrMismatch means that the members of a group called different collectives, or
	// gave one different roots, lengths, element types or names.
	ErrMismatch = errors.New("the members' calls differ")
	// ErrNameInUse means that a live job is accepting under the name already.
	ErrNameInUse = namedir.ErrInUse
	// ErrPortClosed means that a [Port] has been closed, or its process has ended.
	ErrPortClosed = errors.New("the port is closed")
	// ErrRevoked means that a member has called [Group.Revoke].
	ErrRevoked = errors.New("it revoked the group")
)

// A BrokenError is in the error of a collective that failed, and of every later one
// in its group. After [Group.Revoke], it is in those of sends and receives too.
type BrokenError struct {
	// Rank is the member that died, left, gave up, or saw a mistake. If several did,
	// members may name different ones. After a deadline, it is the first of
	// [BrokenError.Missing], if there is one.
	Rank int
	// Remote says that Rank is on the other side of a group with two.
	Remote bool
	// Err is the cause. [errors.Is] finds the same kind of cause on every member.
	Err error

	who     string
	missing *[]int // a pointer, so that the type stays comparable
}

func (e *BrokenError) Error() string {
	return "the group was broken by " + e.who + ": " + e.Err.Error()
}

// Unwrap returns the cause.
func (e *BrokenError) Unwrap() error { return e.Err }

// Missing lists, in order, the ranks that had not called the collective when a member's
// deadline passed in it, and those that then did not answer, as a stopped process does
// not. It is empty after any other failure. In a group with two sides, they are on the
// side that Remote says; the error's text names those of both.
func (e *BrokenError) Missing() []int {
	if e.missing == nil {
		return nil
	}
	return slices.Clone(*e.missing)
}

// newBrokenError names the missing members, or failedMember if there are none.
func (g *Group) newBrokenError(failedMember int, missing []int, err error) *BrokenError {
	broken := &BrokenError{Err: err, who: g.describe(failedMember)}
	if len(missing) > 0 {
		failedMember, broken.who = missing[0], g.describe(missing...)+", which did not make the call in time"
	}
	side := g.own
	if !side.contains(failedMember) {
		side, broken.Remote = g.far, true
	}
	broken.Rank, broken.missing = failedMember-side.first, new(side.ranksOf(missing))
	return broken
}

// A cause is a kind of error, as it travels between members.
type cause uint8

const (
	causeOther cause = iota + 1
	causeClosed
	causeClosedHere // never sent: to others, it is causeClosed

	// causeTimeout is a deadline that passed while a member waited in a collective, after
	// which the members find out who is missing.
	causeTimeout cause = 17
	causeFault   cause = 18
	causeRevoked cause = 19
)

// causes gives the rest their numbers, so it may only grow at its end. An error of
// several kinds is the first of them.
var causes = []error{
	causeOther:      errors.New("it failed, and its own error says why"),
	causeClosed:     fabric.ErrPeerClosed,
	causeClosedHere: fabric.ErrClosed,
	ErrPortClosed, ErrNameInUse, ErrMismatch, context.Canceled, context.DeadlineExceeded,
	fabric.ErrPeerLost, fabric.ErrAuth, fabric.ErrNoProvider,
	fs.ErrNotExist, fs.ErrPermission, exec.ErrNotFound, errPairingAborted, fabric.ErrLimit,
	causeTimeout: context.DeadlineExceeded,
	causeFault:   fabric.ErrFault,
	causeRevoked: ErrRevoked,
}

// causeOf says what to tell other members about an error.
func causeOf(err error) cause {
	for c := causeOther; int(c) < len(causes); c++ {
		if !errors.Is(err, causes[c]) {
			continue
		}
		if c == causeClosedHere {
			return causeClosed
		}
		return c
	}
	return causeOther
}

func (c cause) err() error {
	if c == 0 || int(c) >= len(causes) {
		c = causeOther
	}
	return causes[c]
}

// opError names the rank in an error, which may be nil.
func (g *Group) opError(op string, member int, err error) error {
	if err == nil {
		return nil
	}
	named := &fabric.OpError{Op: op, Err: err}
	if inner, ok := err.(*fabric.OpError); ok { //nolint:errorlint // only the outermost, or text would be lost
		named.Path, named.Err = inner.Path, inner.Err
	}
	if member != noMember {
		named.Peer = g.describe(member)
	}
	return named
}

// unwrapOp removes the name of the operation.
func unwrapOp(err error) error {
	if op, ok := err.(*fabric.OpError); ok { //nolint:errorlint // only the outermost, or text would be lost
		return op.Err
	}
	return err
}
