package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
)

// Two jobs pair through their ranks 0:
//
//  1. The client sends its sideInfo to the server's accept queue, where clients wait as
//     unmatched messages. The server takes the oldest, and answers with its own.
//  2. Each tells its members, who make the group.
//  3. Each tells the other that they have.
//
// All these sends are synchronous, so one that is given up leaves nothing behind.

const tagAnswer, tagReady fabric.Tag = 1, 2

// errPairingAborted means that the other job dropped out part-way. The caller tries again.
var errPairingAborted = errors.New("the other job gave up")

// A pairing is rank 0's handshake with the other job's rank 0.
type pairing struct {
	process *process
	id      groupID // has a notice handler until this side gives up
	peer    *fabric.Peer
	theirs  []byte // their sideInfo
}

func (p *process) newPairing(group groupID, peer *fabric.Peer) *pairing {
	pair := &pairing{process: p, id: group.derive("pairing"), peer: peer}
	p.notices.register(pair.id, func(receivedNotice) {})
	return pair
}

// close may be called on nil.
func (p *pairing) close() {
	if p != nil {
		p.process.notices.unregister(p.id)
	}
}

func (p *pairing) space() fabric.Space { return p.process.space(p.id, "pairing") }

// step runs an exchange with the other side, and gives errPairingAborted if that has given
// up or ended.
func (p *pairing) step(ctx context.Context, do func(context.Context) error) error {
	watched, stop := p.process.notices.whileOpen(ctx, p.peer, p.id, errPairingAborted)
	defer stop()
	err := do(watched)
	switch {
	case err == nil || errors.Is(err, fabric.ErrProtocol):
		return err
	case ctx.Err() != nil:
		return contextError(ctx)
	case errors.Is(err, fabric.ErrClosed):
		return err
	}
	return errPairingAborted
}

// acceptClient takes the next client from a queue, and answers it.
func (g *Group) acceptClient(ctx context.Context, queue fabric.Space) (*pairing, error) {
	for {
		text, from, err := receiveSideInfo(ctx, queue, fabric.Match{})
		switch {
		case ctx.Err() != nil && err != nil:
			return nil, fmt.Errorf("no job connected: %w", contextError(ctx))
		case err != nil && (from == nil || errors.Is(err, fabric.ErrClosed)):
			return nil, err
		case err != nil:
			continue // that client has gone
		}
		client, err := decodeSideInfo(text)
		if err != nil {
			continue
		}
		pair := g.process.newPairing(client.Group, from)
		pair.theirs = text
		err = pair.step(ctx, func(ctx context.Context) error {
			_, err := pair.space().PostSendSync(from, tagAnswer, g.encodeSideInfo(client.Group)).Wait(ctx)
			return err
		})
		if err == nil {
			return pair, nil
		}
		pair.close()
		if !errors.Is(err, errPairingAborted) {
			return nil, err
		}
	}
}

// requestPairing waits in a server's queue until queueing ends, and then for its answer.
func (g *Group) requestPairing(ctx, queueing context.Context, server *fabric.Peer, queue fabric.Space) (*pairing, error) {
	if err := g.checkApart(server.Addr()); err != nil {
		return nil, err
	}
	id := randomID()
	pair := g.process.newPairing(id, server)
	_, err := queue.PostSendSync(server, 0, g.encodeSideInfo(id)).Wait(queueing)
	if err == nil {
		err = pair.step(ctx, func(ctx context.Context) (err error) {
			pair.theirs, _, err = receiveSideInfo(ctx, pair.space(), fabric.Match{From: server, Tag: tagAnswer})
			return err
		})
	}
	if err == nil {
		err = g.checkServer(pair.theirs)
	}
	if err != nil {
		pair.close()
		return nil, err
	}
	return pair, nil
}

func (g *Group) checkServer(text []byte) error {
	server, err := decodeSideInfo(text)
	for _, token := range server.Tokens {
		addr, _ := fabric.ParseAddr(token) // a bad one fails when it is used
		if err := g.checkApart(addr); err != nil {
			return err
		}
	}
	return err
}

func (g *Group) checkApart(server fabric.Addr) error {
	if rank, found := g.members.addrs.rankOf(server); found {
		return fmt.Errorf("rank %d is in the accepting group too, and the two sides must be apart", rank)
	}
	return nil
}

// confirm returns once both sides have made the group.
func (p *pairing) confirm(ctx context.Context) error {
	return p.step(ctx, func(ctx context.Context) error {
		theirs := p.space().PostRecv(fabric.Match{From: p.peer, Tag: tagReady}, nil)
		// Its outcome does not count: the other side may have heard, and closed since.
		_, _ = p.space().PostSendSync(p.peer, tagReady, nil).Wait(ctx)
		_, err := theirs.Wait(ctx)
		return err
	})
}
