package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// A server that is being replaced drains: it frees its port for the next, and tells its clients,
// who finish their work and close. A call that falls between the two servers is made again.

// restartGrace is how long a refused call to a host and port is made again, with no word of a restart.
const restartGrace = 500 * time.Millisecond

// A drain is an endpoint's part in that, as a server and as a client.
type drain struct {
	begun   bool
	clients int // live peers that connected to us
	waiters opQueue

	restarts map[string]time.Duration // when the server at a host and port said that it is draining
}

// Drain frees the well-known port, takes no new peers, and waits for those that connected to end.
func (e *Endpoint) Drain(ctx context.Context) error {
	e.lock()
	defer e.unlock()
	d, o := &e.drain, e.newOp(drainOp, nil, nil)
	d.waiters.push(o)
	if e.closing {
		o.finish(errs.ErrClosed)
	} else if err := e.beginDrain(); err != nil {
		o.finish(err)
	}
	e.finishDrainIfIdle()
	_, err := e.run(ctx, o)
	if isContextError(err) {
		return opError("drain", nil, fmt.Errorf("%w: %d peers are still connected: have them close, or call Close", ctx.Err(), d.clients))
	}
	return err
}

func (e *Endpoint) beginDrain() error {
	if e.drain.begun {
		return nil
	}
	for _, port := range e.host.Ports {
		if listener, ok := port.Driver.(provider.Listener); ok {
			if err := listener.LeavePort(); err != nil {
				return err
			}
		}
		port.NoLookups = true
	}
	e.drain.begun = true
	e.followRails()
	for _, p := range e.peers.list {
		if p.paths.Connector.Started() {
			p.stream.Send(wire.Header{Kind: wire.Draining}, nil)
		}
	}
	e.host.Log.Info("draining", "peers", e.drain.clients)
	return nil
}

// addClient counts a peer that has connected to us. During a drain, that is one whose dial
// has crossed ours, and beginDrain may have been too early to tell it.
func (d *drain) addClient(p *Peer) {
	d.clients++
	if d.begun {
		p.stream.Send(wire.Header{Kind: wire.Draining}, nil)
	}
}

func (e *Endpoint) finishDrainIfIdle() {
	if e.drain.isOver() {
		e.drain.waiters.finishAll(nil)
		e.arrivals.acceptors.finishAll(errDrained)
	}
}

func (d *drain) isOver() bool { return d.begun && d.clients == 0 }

// A peerDrain is what is known of a peer's draining.
type peerDrain struct {
	hostPort string // by which we found it, if any
	told     bool
	done     chan struct{} // made when it is first asked for
}

// Draining is closed once the peer has said that it is.
func (p *Peer) Draining() <-chan struct{} {
	p.e.lock()
	defer p.e.unlock()
	d := &p.drain
	if d.done == nil {
		d.done = make(chan struct{})
		if d.told {
			close(d.done)
		}
	}
	return d.done
}

func (d *peerDrain) onDraining(e *Endpoint) {
	if d.told {
		return
	}
	d.told = true
	if d.done != nil {
		close(d.done)
	}
	if d.hostPort != "" {
		if e.drain.restarts == nil {
			e.drain.restarts = make(map[string]time.Duration)
		}
		maps.DeleteFunc(e.drain.restarts, func(_ string, at time.Duration) bool { return e.loop.Now-at > e.config.PeerTimeout })
		e.drain.restarts[d.hostPort] = e.loop.Now
	}
}

// connectToPort is Connect for a host and port, which outlasts a restart there.
func (e *Endpoint) connectToPort(ctx context.Context, target address.Target) (*Peer, error) {
	start := time.Now()
	again := func(err error) bool {
		nobody := slices.ContainsFunc([]error{provider.ErrGone, syscall.ECONNRESET, syscall.EPIPE, errs.ErrPeerClosed, errs.ErrNotWeft}, func(cause error) bool { return errors.Is(err, cause) })
		return nobody && !errors.Is(err, errs.ErrAuth) && !errors.Is(err, errs.ErrProtocol) && (time.Since(start) < restartGrace || e.expectsRestart(target))
	}
	for pause := time.Millisecond; ; pause = min(2*pause, restartGrace/4) {
		found, err := e.lookUp(ctx, target)
		if !again(err) {
			p, failure := e.connect(ctx, target, found, err)
			if err != nil || !again(failure) {
				return p, failure
			}
			err = errors.Unwrap(failure)
		}
		select {
		case <-time.After(pause):
		case <-e.closed:
		case <-ctx.Done():
			return e.connect(ctx, target, answer{}, fmt.Errorf("%w: %w", ctx.Err(), err))
		}
	}
}

func (e *Endpoint) expectsRestart(target address.Target) bool {
	e.lock()
	defer e.unlock()
	at, told := e.drain.restarts[target.String()]
	return told && e.loop.Now-at < e.config.PeerTimeout
}
