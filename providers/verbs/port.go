package verbs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma/common"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

var errClosed = errors.New("the connection was closed")

// A port holds one endpoint's devices.
//
// Whatever may block is done by sessions, in goroutines of their own. They reach
// the state that the engine serialises only through the call queue.
type port struct {
	host        provider.Host
	log         *slog.Logger
	nonce       uint64
	gidIndex    *int
	calls       common.CallQueue
	closedPeers closedPeers

	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	sessions sync.WaitGroup

	epoll   sock.Epoll
	devices []*device
	rails   []provider.Rail
}

func newPort(host provider.Host, options provider.Options, gidIndex *int) (*port, error) {
	epoll, err := sock.NewEpoll()
	if err != nil {
		return nil, err
	}
	p := &port{host: host, log: options.Log, nonce: binary.LittleEndian.Uint64(options.Endpoint[:]), gidIndex: gidIndex, epoll: epoll}
	p.calls.Wake = host.Wake
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p, nil
}

func (p *port) Traits() provider.Traits {
	return provider.Traits{Class: provider.RDMA, MaxBody: maxBody}
}

func (p *port) Rails() []provider.Rail { return p.rails }

// listRails brings Rails up to date, and reports whether it changed.
func (p *port) listRails() bool {
	var rails []provider.Rail
	for _, d := range p.devices {
		for _, x := range d.managers {
			if local := x.localPort.Load(); local != nil && !d.lost {
				rails = append(rails, local.rail)
			}
		}
	}
	changed := !slices.Equal(rails, p.rails)
	p.rails = rails
	return changed
}

func (p *port) announceRails() {
	if changed := p.listRails(); changed {
		p.host.RailsChanged()
	}
}

func (p *port) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	to, err := decode[address]([]byte(remote.Addr))
	if err != nil {
		return nil, fmt.Errorf("the peer's RDMA address is unusable: %w", err)
	}
	if p.closedPeers.has(to.Nonce) {
		return nil, errPeerClosed
	}
	for _, d := range p.devices {
		for _, x := range d.managers {
			if from := x.localPort.Load(); from != nil && from.rail.Addr == local.Addr && !d.lost {
				c := newConn(x.newSession(d.ctx, from, newSessionID(), to), sink)
				c.session.start(c.session.dial)
				return c, nil
			}
		}
	}
	return nil, fmt.Errorf("%s is no longer active", local.Device)
}

func (p *port) Poll(bool) (busy bool) {
	busy = p.calls.Run()
	for _, d := range p.devices {
		busy = d.poll(busy) || busy
	}
	return busy
}

func (p *port) Arm() (fd int, idle bool) {
	for _, d := range p.devices {
		if armed := d.poller.Arm(); !armed {
			return int(p.epoll), false
		}
	}
	return int(p.epoll), p.calls.Empty()
}

func (p *port) Close() error {
	p.cancel()
	for _, d := range p.devices {
		for _, x := range d.managers {
			x.refuseSessions()
		}
	}
	p.sessions.Wait()
	var errs []error
	for _, d := range p.devices {
		errs = append(errs, d.close())
	}
	return errors.Join(append(errs, p.epoll.Close())...)
}
