package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// A client repeats a lookup after firstLookupDelay, and doubles that up to pollInterval.
	firstLookupDelay = 2 * time.Millisecond

	// A publisher that cannot be reached, yet still holds its lock after unreachableTimeout,
	// is not exiting.
	unreachableTimeout = time.Second
)

// A nameSearch is a client's attempts to connect by one name.
type nameSearch struct {
	process *process
	name    string
	failed  map[string]failedTry // by token
	lastErr error
}

type failedTry struct {
	err error
	at  time.Time
}

func (f failedTry) within(d time.Duration) bool { return f.err != nil && time.Since(f.at) < d }

// candidates lists the addresses that the name stands for, but for those that have just
// failed. They get another try later, in case the fault was the network's.
func (s *nameSearch) candidates() (tokens []string, err error) {
	entry, err := s.process.nameDir().Lookup(s.name)
	if try, failed := s.failed[entry.Value]; failed && entry.Held && try.within(answerTimeout) && !try.within(unreachableTimeout) {
		return nil, fmt.Errorf("its job is alive but out of reach: %w", try.err)
	}
	tokens = []string{entry.Value}
	if s.process.names != nil {
		tokens = append(tokens, lookUpIn(s.process.names, s.name))
	}
	return slices.DeleteFunc(tokens, func(token string) bool { return token == "" || s.failed[token].within(answerTimeout) }), err
}

// untilMoved returns a context that also ends once the name stands for others only.
// While it stands for none, the server may just be between two Accepts.
func (s *nameSearch) untilMoved(ctx context.Context, token string) (_ context.Context, stop func()) {
	return watch(ctx, func(context.Context) error {
		if tokens, _ := s.candidates(); len(tokens) > 0 && !slices.Contains(tokens, token) {
			return context.Canceled
		}
		return nil
	})
}

func (g *Group) connectByName(ctx context.Context, name string) (*pairing, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	s := nameSearch{process: g.process, name: name, failed: map[string]failedTry{}}
	for delay := firstLookupDelay; ; delay = min(2*delay, pollInterval) {
		tokens, err := s.candidates()
		if err != nil {
			return nil, err
		}
		if len(tokens) > 0 {
			if pair, err := s.try(ctx, g, tokens[0]); pair != nil || err != nil {
				return pair, err
			}
		}
		sleep(ctx, delay)
		if ctx.Err() != nil {
			return nil, s.giveUp(ctx, len(tokens) > 0)
		}
	}
}

// try returns neither a pairing nor an error if the search is to go on.
func (s *nameSearch) try(ctx context.Context, g *Group, token string) (*pairing, error) {
	queueing, stop := s.untilMoved(ctx, token)
	var server *fabric.Peer
	var pair *pairing
	addr, err := fabric.ParseAddr(token)
	if err == nil {
		server, err = s.process.ep.Connect(queueing, addr)
	}
	if err == nil {
		pair, err = g.requestPairing(ctx, queueing, server, s.process.acceptQueue(s.name))
	}
	moved := interrupted(queueing, err)
	stop()
	switch {
	case moved:
		return nil, nil
	case err == nil || errors.Is(err, fabric.ErrClosed):
		return pair, err
	case server == nil || errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrPeerClosed):
		s.failed[token], s.lastErr = failedTry{unwrapOp(err), time.Now()}, unwrapOp(err)
		return nil, nil
	}
	return nil, err
}

func (s *nameSearch) giveUp(ctx context.Context, found bool) error {
	dir := s.process.nameDir().Path()
	switch {
	case found:
		return fmt.Errorf("its job did not accept: %w", contextError(ctx))
	case s.lastErr != nil:
		return fmt.Errorf("the job that published it in %q has ended or is out of reach (%s): %w", dir, s.lastErr.Error(), contextError(ctx))
	}
	return fmt.Errorf("no job published it in %q (WEFT_NAME_DIR), or to a name server under this WEFT_KEY: %w", dir, contextError(ctx))
}
