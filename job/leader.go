package job

import (
	"context"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// pollInterval is how often a process that waits for another job checks its own members,
	// the name, and whether the other job is still pairing.
	pollInterval = 200 * time.Millisecond

	// grace is how long after a context ends the members may take to give up
	// together, which leaves their group whole.
	grace = 2 * time.Second
)

// A leaderCall is a collective in which rank 0, the leader, deals with another job while
// the others wait.
type leaderCall struct {
	group *Group
	kind  collectiveKind

	ctx      context.Context // the caller's, which also ends when the process closes
	graceCtx context.Context // outlasts ctx by grace
}

// startLeaderCall returns once every member has come. The caller must call finish.
func (g *Group) startLeaderCall(ctx context.Context, kind collectiveKind) (m *leaderCall, finish func(), err error) {
	ctx, end := context.WithCancelCause(ctx)
	graceCtx, endGrace := context.WithCancelCause(context.WithoutCancel(ctx))
	forgetLifetime := context.AfterFunc(g.process.lifetime, func() { end(fabric.ErrClosed) })
	context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			endGrace(contextError(ctx))
		case <-graceCtx.Done():
		}
	})
	finish = func() {
		forgetLifetime()
		endGrace(nil)
		end(nil)
	}
	m = &leaderCall{g, kind, ctx, graceCtx}
	if g.process.lifetime.Err() != nil {
		return m, finish, m.opError(fabric.ErrClosed)
	}
	return m, finish, g.barrier(graceCtx, kind)
}

func (m *leaderCall) isLeader() bool { return m.group.Rank() == 0 }

// runOnLeader calls run on rank 0 only, and gives its outcome to every member. Its context
// ends if any member gives up or dies.
func (m *leaderCall) runOnLeader(run func(context.Context) ([]byte, error)) ([]byte, error) {
	ctx, stop := context.WithCancelCause(m.ctx)
	defer stop(nil)
	var outcome []byte
	var ownErr error
	var done chan struct{}
	if m.isLeader() {
		done = make(chan struct{})
		go func() {
			defer close(done)
			outcome, ownErr = run(ctx)
		}()
	}
	if err := m.awaitLeader(done, stop); err != nil {
		stop(err)
		if done != nil {
			<-done
		}
		return nil, err
	}
	outcome, err := m.broadcastResult(outcome, ownErr)
	if ownErr != nil {
		err = ownErr
	}
	if err != nil {
		return nil, m.group.opError(kindNames[m.kind], noMember, err)
	}
	return outcome, nil
}

// awaitLeader repeats an allreduce until done is closed on rank 0. Each round detects
// members that have given up or died.
func (m *leaderCall) awaitLeader(done <-chan struct{}, stop context.CancelCauseFunc) error {
	const finished, cancelled = 0, 1
	for {
		var votes [2]uint64
		if done != nil {
			select {
			case <-done:
				votes[finished] = 1
			case <-time.After(pollInterval):
			}
		}
		if m.ctx.Err() != nil {
			votes[cancelled] = uint64(m.group.Rank())<<8 | uint64(causeOf(contextError(m.ctx)))
		}
		if err := Allreduce(m.graceCtx, m.group, Max, votes[:], votes[:]); err != nil {
			return m.opError(err)
		}
		if votes[finished] != 0 {
			return nil
		}
		if votes[cancelled] != 0 {
			stop(fmt.Errorf("rank %d gave up: %w", votes[cancelled]>>8, cause(votes[cancelled]).err()))
		}
	}
}

// broadcastResult passes rank 0's bytes, or its error, to every member.
func (m *leaderCall) broadcastResult(outcome []byte, failure error) ([]byte, error) {
	head := []int{len(outcome), 0}
	if failure != nil {
		outcome = []byte(unwrapOp(failure).Error())
		head = []int{len(outcome), int(causeOf(failure))}
	}
	if err := m.group.Broadcast(m.graceCtx, 0, Bytes(head)); err != nil {
		return nil, err
	}
	if !m.isLeader() {
		outcome = make([]byte, min(max(head[0], 0), maxSideInfo))
	}
	if err := m.group.Broadcast(m.graceCtx, 0, outcome); err != nil {
		return nil, err
	}
	if head[1] != 0 {
		return nil, &relayedError{string(outcome), cause(head[1])}
	}
	return outcome, nil
}

// opError gives a step's error the name of the whole call.
func (m *leaderCall) opError(err error) error {
	return m.group.opError(kindNames[m.kind], noMember, err)
}

// A relayedError is rank 0's error on another member.
type relayedError struct {
	text  string
	cause cause
}

func (e *relayedError) Error() string { return "on rank 0: " + e.text }
func (e *relayedError) Unwrap() error { return e.cause.err() }
