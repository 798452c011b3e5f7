package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/launcher"
	"github.com/weft-fabric/weft/internal/namedir"
)

// A name stands for the address of the rank 0 that accepts under it. It goes in the
// directory, and also in the launcher's name service if there is one. That reaches
// other jobs only where the user runs a name server, so it is never relied on.

const (
	// answerTime is how long a publisher that holds no lock has to show that it lives,
	// and the launcher has to answer.
	answerTime = 5 * time.Second

	// A client looks for a name this soon, and then less often, down to every glance.
	firstLook = 2 * time.Millisecond

	// A publisher that cannot be reached, yet still holds its lock after dyingTime, is
	// not just on its way out.
	dyingTime = time.Second
)

var (
	errNoName      = errors.New("the name is empty")
	errNamesDiffer = fmt.Errorf("%w: the ranks gave different names; for one each, use Self", ErrMismatch)
)

func aboutName(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case address.HoldsSecret(name):
		return fmt.Errorf("a name that looks like a token (for a port's, call ConnectPort): %w", bare(err))
	}
	return fmt.Errorf("name %.80q: %w", name, bare(err))
}

func (p *process) doorOf(name string) fabric.Space { return p.space(worldID.derive(name), "door") }

func (p *process) nameDir() namedir.Dir { return namedir.Dir(p.config.NameDir) }

// A publication is a name that this process holds.
type publication struct {
	file     *namedir.Publication
	launcher launcher.Names // nil unless it has the name too
	name     string
}

func (p *process) publish(ctx context.Context, name string) (*publication, error) {
	if name == "" {
		return nil, errNoName
	}
	token := p.ep.Addr().Token()
	alive := func(token string) bool { return p.answers(ctx, token) }
	file, err := p.nameDir().Publish(name, token, alive)
	published := &publication{file: file, name: name}
	if err == nil {
		if err = published.addTo(p.names, token, alive); err != nil {
			published.withdraw()
		}
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, contextError(ctx)
	case err != nil:
		return nil, err
	}
	return published, nil
}

// answers reports whether another endpoint lives, and says yes if ctx cut it short.
func (p *process) answers(ctx context.Context, token string) bool {
	addr, err := fabric.ParseAddr(token)
	if rank, found := p.roster.rankOf(addr); err != nil || found && rank == p.rank {
		return false
	}
	brief, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	peer, err := p.ep.Connect(brief, addr)
	if err == nil {
		// A connection from before may not know yet that its other end has died.
		err = p.board.ping(brief, peer)
	}
	return err == nil || ctx.Err() != nil
}

// addTo publishes with the launcher too, if it is willing.
func (p *publication) addTo(names launcher.Names, token string, alive func(string) bool) error {
	if names == nil {
		return nil
	}
	if holder := lookUpIn(names, p.name); holder != "" {
		if alive(holder) {
			return ErrNameInUse
		}
		askLauncher(func(ctx context.Context) error { return names.Unpublish(ctx, p.name) })
	}
	if askLauncher(func(ctx context.Context) error { return names.Publish(ctx, p.name, token) }) {
		p.launcher = names
	}
	return nil
}

// withdraw may be called on nil.
func (p *publication) withdraw() {
	if p == nil {
		return
	}
	if p.launcher != nil {
		askLauncher(func(ctx context.Context) error { return p.launcher.Unpublish(ctx, p.name) })
	}
	p.file.Withdraw()
}

// askLauncher reports whether a request was granted. The caller's context has no say,
// since half a request would spoil the line to the launcher.
func askLauncher(request func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	return request(ctx) == nil
}

func lookUpIn(names launcher.Names, name string) (token string) {
	askLauncher(func(ctx context.Context) (err error) {
		token, err = names.Lookup(ctx, name)
		return err
	})
	return token
}

// A search is a client's hunt for a name.
type search struct {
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
func (s *search) candidates() (tokens []string, err error) {
	entry, err := s.process.nameDir().Lookup(s.name)
	if try, failed := s.failed[entry.Value]; failed && entry.Held && try.within(answerTime) && !try.within(dyingTime) {
		return nil, fmt.Errorf("its job is alive but out of reach: %w", try.err)
	}
	tokens = []string{entry.Value}
	if s.process.names != nil {
		tokens = append(tokens, lookUpIn(s.process.names, s.name))
	}
	return slices.DeleteFunc(tokens, func(token string) bool { return token == "" || s.failed[token].within(answerTime) }), err
}

// untilMoved returns a context that also ends once the name stands for others only.
// While it stands for none, the server may just be between two Accepts.
func (s *search) untilMoved(ctx context.Context, token string) (_ context.Context, stop func()) {
	ctx, end := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for pause(ctx, glance) {
			if tokens, _ := s.candidates(); len(tokens) > 0 && !slices.Contains(tokens, token) {
				end()
			}
		}
	}()
	return ctx, func() {
		end()
		<-stopped
	}
}

func (g *Group) applyByName(ctx context.Context, name string) (*pairing, error) {
	if name == "" {
		return nil, errNoName
	}
	s := search{process: g.process, name: name, failed: map[string]failedTry{}}
	for delay := firstLook; ; delay = min(2*delay, glance) {
		tokens, err := s.candidates()
		if err != nil {
			return nil, err
		}
		if len(tokens) > 0 {
			if pair, err := s.try(ctx, g, tokens[0]); pair != nil || err != nil {
				return pair, err
			}
		}
		if !pause(ctx, delay) {
			return nil, s.giveUp(ctx, len(tokens) > 0)
		}
	}
}

// try returns neither a pairing nor an error if the search is to go on.
func (s *search) try(ctx context.Context, g *Group, token string) (*pairing, error) {
	queueing, stop := s.untilMoved(ctx, token)
	var server *fabric.Peer
	var pair *pairing
	addr, err := fabric.ParseAddr(token)
	if err == nil {
		server, err = s.process.ep.Connect(queueing, addr)
	}
	if err == nil {
		pair, err = g.apply(ctx, queueing, server, s.process.doorOf(s.name))
	}
	moved := interrupted(queueing, err)
	stop()
	switch {
	case moved:
		return nil, nil
	case err == nil || errors.Is(err, fabric.ErrClosed):
		return pair, err
	case server == nil || errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrPeerClosed):
		s.failed[token], s.lastErr = failedTry{bare(err), time.Now()}, bare(err)
		return nil, nil
	}
	return nil, err
}

func (s *search) giveUp(ctx context.Context, found bool) error {
	dir := s.process.nameDir().Path()
	switch {
	case found:
		return fmt.Errorf("its job did not accept: %w", contextError(ctx))
	case s.lastErr != nil:
		return fmt.Errorf("the job that published it in %q has ended or is out of reach (%s): %w", dir, s.lastErr.Error(), contextError(ctx))
	}
	return fmt.Errorf("no job published it in %q (WEFT_NAME_DIR): %w", dir, contextError(ctx))
}
