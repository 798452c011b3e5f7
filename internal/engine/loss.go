package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

// This file carries on after a path has failed, and judges when the peer itself is lost.

// pathFailed carries on without an established path.
func (p *Peer) pathFailed(t *path, err error) {
	if t.lossless {
		t.route.Err = err
		p.peerIsGone(fmt.Errorf("%w: %w", ErrPeerLost, err))
		return
	}
	t.evacuate()
	t.route.Break(p.e.now, err)
	switch {
	case t.retiring || p.saidGoodbye:
		p.forgetLink(t.link)
	case !t.health.Suspect():
		t.link.fail(err)
	}
	p.selectPaths()
	p.warnOff(t)
	p.dialSoon()
	p.answeredAt = p.e.now
	p.noteFailure(err)
}

// noteFailure weighs the failure of a route that is known to lead to the peer.
func (p *Peer) noteFailure(err error) {
	if !errors.Is(err, provider.ErrGone) {
		return
	}
	p.watchdog.Gone(p.e.now)
	if p.saidGoodbye && len(p.paths) == 0 {
		p.end(ErrClosed)
	}
}

// peerIsGone ends a peer that has certainly ended its side.
func (p *Peer) peerIsGone(cause error) {
	if p.saidGoodbye {
		cause = ErrClosed // as we asked it to
	}
	p.end(cause)
}

func (p *Peer) watchLife() {
	e := p.e
	p.watchdog.Observe(e.now, slices.ContainsFunc(p.paths, func(t *path) bool { return !t.health.Stuck() }))
	switch {
	case p.heldByItsHost() || !p.watchdog.Lost(e.now, e.config.PeerTimeout):
	case p.watchdog.SeemsGone():
		p.end(p.lossError("it has exited"))
	default:
		p.end(p.lossError(fmt.Sprintf("no path has reached it for %v", e.config.PeerTimeout)))
	}
}

// heldByItsHost reports whether the peer's kernel has completed a connection that the
// peer has yet to serve, as when it is stopped.
func (p *Peer) heldByItsHost() bool {
	return slices.ContainsFunc(p.greetings, func(t *path) bool {
		switch {
		case t.lossless:
			return true // its end would be reported
		case t.stage == dialling || t.prober == nil && !t.route.Proven():
			return false
		case t.route.Proven() && t.greeting.dialled:
			return !t.health.Stuck() || t.greeting.taken >= probesToHold
		}
		return t.greeting.taken >= probesToHold && !p.watchdog.SeemsGone() && !p.plan.Contradicts(t.route)
	})
}

// discountStop starts the wait for the peer afresh, if one side was stopped during this stage of a handshake.
func (p *Peer) discountStop(t *path, during stage, dismissed bool) {
	waited := p.e.now - t.greeting.startedAt
	// An acceptor whose Welcome cannot get through hangs up sooner than this.
	stuckThere := during == awaitingWelcome && waited < dialTimeout+probesToHold*nudgeEvery
	if t.greeting.taken >= probesToHold && !stuckThere || (t.lossless || dismissed) && waited >= probesToHold*nudgeEvery {
		p.startedAt = p.e.now
		p.watchdog.Observe(p.e.now, true)
	}
}

// stalledTooLong reports whether connections keep being made, and keep failing with the same data.
func (p *Peer) stalledTooLong() bool {
	if p.outbound.Len() == 0 {
		p.chunkStall.Progress() // nothing waits any more
	}
	return p.streamStall.Exceeds(p.e.config.PeerTimeout) || p.chunkStall.Exceeds(p.e.config.PeerTimeout)
}

// lossError says what happened on each route.
func (p *Peer) lossError(summary string) error {
	const most = 16
	var reasons reasonList
	for _, route := range p.plan.Routes() {
		err := route.Err
		isRoute := func(t *path) bool { return t.route == route }
		switch {
		case slices.ContainsFunc(p.paths, isRoute):
			err = errStuck
		case err == nil && slices.ContainsFunc(p.greetings, isRoute):
			err = errors.New("no answer")
		}
		if err != nil && (route.Proven() || !p.connected) && len(reasons) < most {
			reasons = append(reasons, fmt.Errorf("%s: %w", route, err))
		}
	}
	if len(reasons) == 0 {
		return fmt.Errorf("%w: %s: %s", ErrPeerLost, summary, p.explainNoRoute())
	}
	return fmt.Errorf("%w: %s: %w", ErrPeerLost, summary, reasons)
}
