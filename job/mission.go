package job

import (
	"context"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// glance is how often a process that waits for another job checks on its own
	// members, the name, and the other job's interest.
	glance = 200 * time.Millisecond

	// grace is how long after a context ends the members may take to give up
	// together, which leaves their group whole.
	grace = 2 * time.Second
)

// A mission is a collective in which rank 0 deals with the outside world, for as long
// as that takes, while the others wait.
type mission struct {
	group *Group
	kind  collectiveKind

	ctx  context.Context // the caller's, which also ends when the process closes
	firm context.Context // outlasts ctx by grace
}

// startMission returns once every member has come. The caller must call finish.
func (g *Group) startMission(ctx context.Context, kind collectiveKind) (m *mission, finish func(), err error) {
	ctx, end := context.WithCancelCause(ctx)
	firm, endFirm := context.WithCancelCause(context.WithoutCancel(ctx))
	forgetLifetime := context.AfterFunc(g.process.lifetime, func() { end(fabric.ErrClosed) })
	context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			endFirm(contextError(ctx))
		case <-firm.Done():
		}
	})
	finish = func() {
		forgetLifetime()
		endFirm(nil)
		end(nil)
	}
	m = &mission{g, kind, ctx, firm}
	if g.process.lifetime.Err() != nil {
		return m, finish, m.rename(fabric.ErrClosed)
	}
	return m, finish, g.barrier(firm, kind)
}

func (m *mission) leads() bool { return m.group.Rank() == 0 }

// errand runs on rank 0 only, and gives its outcome to every member. It is told to
// stop if any of them gives up or dies.
func (m *mission) errand(run func(context.Context) ([]byte, error)) ([]byte, error) {
	ctx, stop := context.WithCancelCause(m.ctx)
	defer stop(nil)
	var outcome []byte
	var ownErr error
	var done chan struct{}
	if m.leads() {
		done = make(chan struct{})
		go func() {
			defer close(done)
			outcome, ownErr = run(ctx)
		}()
	}
	if err := m.waitTogether(done, stop); err != nil {
		if stop(err); done != nil {
			<-done
		}
		return nil, err
	}
	outcome, err := m.share(outcome, ownErr)
	if ownErr != nil {
		err = ownErr
	}
	if err != nil {
		return nil, m.group.opError(kindNames[m.kind], nobody, err)
	}
	return outcome, nil
}

// waitTogether has the members confer at rank 0's pace, until done is closed there.
// That also finds a member that has died meanwhile.
func (m *mission) waitTogether(done <-chan struct{}, stop context.CancelCauseFunc) error {
	const finished, quitter = 0, 1
	for {
		var news [2]uint64
		if done != nil {
			select {
			case <-done:
				news[finished] = 1
			case <-time.After(glance):
			}
		}
		if m.ctx.Err() != nil {
			news[quitter] = uint64(m.group.Rank())<<8 | uint64(causeOf(contextError(m.ctx)))
		}
		if err := Allreduce(m.firm, m.group, Max, news[:], news[:]); err != nil {
			return m.rename(err)
		}
		if news[finished] != 0 {
			return nil
		}
		if news[quitter] != 0 {
			stop(fmt.Errorf("rank %d gave up: %w", news[quitter]>>8, cause(news[quitter]).err()))
		}
	}
}

// share passes rank 0's bytes, or its error, to every member.
func (m *mission) share(outcome []byte, failure error) ([]byte, error) {
	head := []int{len(outcome), 0}
	if failure != nil {
		outcome = []byte(bare(failure).Error())
		head = []int{len(outcome), int(causeOf(failure))}
	}
	if err := m.group.Broadcast(m.firm, 0, Bytes(head)); err != nil {
		return nil, err
	}
	if !m.leads() {
		outcome = make([]byte, min(max(head[0], 0), maxIntroduction))
	}
	if err := m.group.Broadcast(m.firm, 0, outcome); err != nil {
		return nil, err
	}
	if head[1] != 0 {
		return nil, &relayedError{string(outcome), cause(head[1])}
	}
	return outcome, nil
}

// rename makes the error of a step into that of the mission.
func (m *mission) rename(err error) error { return m.group.opError(kindNames[m.kind], nobody, err) }

// A relayedError is rank 0's, as another member has it.
type relayedError struct {
	text  string
	cause cause
}

func (e *relayedError) Error() string { return "on rank 0: " + e.text }
func (e *relayedError) Unwrap() error { return e.cause.err() }
