package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/multirail"
)

// A Peer is one conversation with another endpoint.
type Peer struct {
	e    *Endpoint
	name string
	done chan struct{}
	log  *slog.Logger

	// session numbers our side of the conversation, and is the source that its
	// messages are matched by. theirSession is zero until a handshake tells it.
	session, theirSession uint64

	err    error // why it ended
	dirty  bool  // on the endpoint's list for a flush
	chores bool  // there may be more for that flush to do than to push out posts
	due    time.Duration

	stream
	sender
	receiver
	pusher
	puller
	accessor
	server
	router
	closer

	loss  loss
	tally tally
}

func (e *Endpoint) newPeer(card address.Card) *Peer {
	e.sessions++
	p := &Peer{e: e, name: card.String(), done: make(chan struct{}), session: e.sessions, due: multirail.Never}
	p.log = e.log.With("peer", p.name)
	p.card = card
	p.wallet, p.account = credit.NewWallet(true), credit.NewAccount(e.budget)
	e.peers[card.ID] = p
	e.peerList = append(e.peerList, p)
	return p
}

// Endpoint returns the peer's owner.
func (p *Peer) Endpoint() *Endpoint { return p.e }

// String returns the peer's short name.
func (p *Peer) String() string { return p.name }

// Done is closed when the peer has ended.
func (p *Peer) Done() <-chan struct{} { return p.done }

// Card returns the peer's address.
func (p *Peer) Card() address.Card {
	p.e.acquire()
	defer p.e.mu.Unlock()
	return p.card
}

// Err says why the peer ended, or is nil.
func (p *Peer) Err() error {
	p.e.acquire()
	defer p.e.mu.Unlock()
	if p.err == nil {
		return nil
	}
	p.receiptFor(Foreground, p.err).sign()
	return opError("peer", p, p.err)
}

// flushSoon asks for a flush at the end of this pass, or of the caller's next wait.
func (p *Peer) flushSoon() {
	p.chores = true
	p.enlist()
}

func (p *Peer) enlist() {
	if !p.dirty {
		p.dirty = true
		p.e.dirty = append(p.e.dirty, p)
	}
}

// flush sends all that the peer has ready, most urgent first.
func (p *Peer) flush() {
	if p.err != nil {
		p.shed()
		return
	}
	if p.reviewDue && p.inbound.Len() <= maxPromptReview {
		p.reviewCancelled()
	}
	p.resend()
	p.sendQueued()
	p.pull()
	p.requestAccesses()
	if p.backlog > 0 {
		p.push()
	}
	if p.closing {
		p.continueClose()
	}
	p.flushPaths()
}

func (p *Peer) flushPaths() {
	for _, t := range p.paths {
		t.flush()
	}
}

// tickBy makes sure that the peer's timers are looked at by then.
func (p *Peer) tickBy(at time.Duration) {
	if at < p.due {
		p.due = at
		p.e.due = min(p.e.due, at)
	}
}

func (p *Peer) tickSoon() { p.tickBy(p.e.now + failover.Tick) }

// expel ends a peer that has broken the protocol.
func (p *Peer) expel(what string) { p.end(fmt.Errorf("%w: %w", ErrPeerLost, violation(what))) }

// end finishes the conversation and every operation in it. Messages that arrived
// whole stay where they are, to be received.
func (p *Peer) end(cause error) {
	if p.err != nil {
		return
	}
	e := p.e
	p.err, p.due = cause, multirail.Never
	delete(e.peers, p.card.ID)
	i, _ := slices.BinarySearchFunc(e.peerList, p, func(a, b *Peer) int { return cmp.Compare(a.session, b.session) })
	e.peerList = slices.Delete(e.peerList, i, i+1)

	p.dropPaths()
	p.abandonSends(cause)
	p.abandonStream()
	p.stopReceiving()
	p.account.Close(p.remains())
	p.connects.finishAll(cause)
	if p.tally.unmatched.Messages > 0 {
		e.departed[p.card.ID] = p
	}
	e.dropFreeOps()
	e.tally.gone.add(p.counts())
	p.recordEnd()
	close(p.done)
	p.flushSoon()
}

// remains is an upper bound on the memory that the peer takes once it has been shed.
func (p *Peer) remains() int {
	const peerSize, linkSize, railSize = 4096, 1024, 256
	return peerSize + len(p.links)*linkSize + len(p.card.Rails)*railSize + 4*len(p.err.Error())
}

// shed frees what an ended peer grew to hold, since Accept or the program may keep it
// for long. It waits for the end of the pass, as end's callers may be using these.
func (p *Peer) shed() {
	p.queued, p.waitingAccesses, p.flushes = opQueue{}, opQueue{}, opQueue{}
	p.pusher, p.requests, p.extents = pusher{}, slots.Table[accessRequest]{}, nil
	p.keyed, p.keyedLanes = nil, nil
	p.plan, p.paths, p.greetings, p.connects, p.closers = multirail.Plan{}, nil, nil, opQueue{}, opQueue{}
	p.taken, p.log = match.History{}, p.e.log
	if p.inbound.Len() == 0 {
		p.inbound, p.puller, p.served = slots.Table[*op]{}, puller{}, nil
	}
}
