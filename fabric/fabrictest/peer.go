package fabrictest

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

// A peer is a fabric.Peer in either process. Two are equal if their Peers are.
type peer struct {
	owner handle[*resident]
	card  peerCard
}

func (card peerCard) of(owner handle[*resident]) peer {
	if card.ID == 0 {
		return peer{}
	}
	return peer{owner, card}
}

func (p peer) handle() handle[*fabric.Peer] { return p.card.ID.at(p.owner.place) }

// here is for what only the rule's own process is asked to do.
func (p peer) here() *fabric.Peer { return p.handle().here() }

func (p peer) space() space { return space{owner: p.owner} }

func (p peer) String() string { return p.card.Name }

func (p peer) Send(ctx context.Context, tag fabric.Tag, data []byte) error {
	return p.space().Send(ctx, p, tag, data)
}

func (p peer) PostSend(tag fabric.Tag, data []byte) request { return p.space().PostSend(p, tag, data) }

func (p peer) PostSendSync(tag fabric.Tag, data []byte) request {
	return p.space().PostSendSync(p, tag, data)
}

func (p peer) Recv(ctx context.Context, tag fabric.Tag, buf []byte) (status, error) {
	return p.space().Recv(ctx, match{From: p, Tag: tag}, buf)
}

func (p peer) PostRecv(tag fabric.Tag, buf []byte) request {
	return p.space().PostRecv(match{From: p, Tag: tag}, buf)
}

func (p peer) Flush(ctx context.Context) error {
	return flushPeer.on(p.handle().within(ctx), none{}).err
}

func (p peer) Err() error   { return peerErr.on(p.handle(), none{}).err }
func (p peer) Close() error { return closePeer.on(p.handle(), none{}).err }

func (p peer) Addr() fabric.Addr { return p.owner.t.parseAddr(peerToken.on(p.handle(), none{})) }

func (p peer) Paths() (paths []fabric.PathInfo) {
	for _, path := range peerPaths.on(p.handle(), none{}) {
		path.Value.Err = path.Outcome.err
		paths = append(paths, path.Value)
	}
	return paths
}

// endsWithin says whether Done is closed before ctx ends.
func (p peer) endsWithin(ctx context.Context) bool {
	return awaitPeer.on(p.handle().within(ctx), none{})
}

func (p peer) awaitEnd(what string) {
	t := p.owner.t
	t.require(p.endsWithin(t.ctx), "gave up waiting for %s", what)
}

var (
	flushPeer = define("peer.flush", func(c call, p *fabric.Peer, _ none) outcome { return outcome{p.Flush(c.ctx)} })
	peerErr   = define("peer.err", func(_ call, p *fabric.Peer, _ none) outcome { return outcome{p.Err()} })
	closePeer = define("peer.close", func(_ call, p *fabric.Peer, _ none) outcome { return outcome{p.Close()} })
	peerToken = define("peer.addr", func(_ call, p *fabric.Peer, _ none) string { return p.Addr().Token() })
	peerPaths = define("peer.paths", func(_ call, p *fabric.Peer, _ none) (paths []answer[fabric.PathInfo]) {
		for _, path := range p.Paths() {
			err := path.Err
			path.Err = nil
			paths = append(paths, answerOf(path, err))
		}
		return paths
	})
	awaitPeer = define("peer.done", func(c call, p *fabric.Peer, _ none) (ended bool) {
		select {
		case <-p.Done():
			return true
		case <-c.ctx.Done():
			return false
		}
	})
)
