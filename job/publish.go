package job

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/launcher"
	"github.com/weft-fabric/weft/internal/launch/namedir"
)

// A publication is a name that this process holds.
type publication struct {
	file     *namedir.Publication
	launcher launcher.Names // nil unless it has the name too
	name     string
}

func (p *process) publish(ctx context.Context, name string) (*publication, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	token := p.token()
	alive := func(token string) bool { return p.isAlive(ctx, token) }
	// The launcher is asked first. Taking a deleted file only to give it up would cost its holder the name.
	var holder string
	if p.names != nil {
		holder = lookUpIn(p.names, name)
	}
	file, err := (*namedir.Publication)(nil), ErrNameInUse
	if holder == "" || !alive(holder) {
		file, err = p.nameDir().Publish(name, token, alive)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, contextError(ctx)
	case err != nil:
		return nil, err
	}
	published := &publication{file: file, name: name}
	published.addTo(p.names, token, holder != "")
	return published, nil
}

// acceptByName is acceptClient for a published name, whose file it restores if that is deleted.
func (g *Group) acceptByName(ctx context.Context, published *publication) (*pairing, error) {
	var lost error
	whileHeld, stop := watch(ctx, func(ctx context.Context) error {
		lost = published.file.Renew(func(token string) bool { return g.process.isAlive(ctx, token) })
		return lost
	})
	pair, err := g.acceptClient(whileHeld, g.process.acceptQueue(published.name))
	stop()
	if err != nil && lost != nil && ctx.Err() == nil {
		err = fmt.Errorf("its file was deleted or replaced, and this job has lost it: %w", lost)
	}
	return pair, err
}

// isAlive reports whether another endpoint answers. It reports true if ctx ended first.
func (p *process) isAlive(ctx context.Context, token string) bool {
	addr, err := fabric.ParseAddr(token)
	if rank, found := p.addrs.rankOf(addr); err != nil || found && rank == p.rank {
		return false
	}
	brief, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	peer, err := p.ep.Connect(brief, addr)
	if err == nil {
		// A connection from before may not know yet that its other end has died.
		err = p.notices.ping(brief, peer)
	}
	return err == nil || ctx.Err() != nil
}

// addTo publishes with the launcher too, if it is willing.
func (p *publication) addTo(names launcher.Names, token string, stale bool) {
	if stale {
		askLauncher(func(ctx context.Context) error { return names.Unpublish(ctx, p.name) })
	}
	if names != nil && askLauncher(func(ctx context.Context) error { return names.Publish(ctx, p.name, token) }) {
		p.launcher = names
	}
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
