package verbs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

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
	settings    Provider
	exits       exitListener
	calls       common.CallQueue
	closedPeers closedPeers

	ranLateCalls bool // in the middle of this Poll; they may have freed any device's buffers

	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	sessions sync.WaitGroup

	epoll     sock.Epoll
	kept      common.Kept
	devices   []*device
	turn      int                                // the idle device that the next quick poll looks at
	signalled [provider.MaxRails]unix.EpollEvent // scratch for Arm
	managers  atomic.Pointer[[]*manager]         // for sessions, which may start while devices are added
	rails     []provider.Rail
}

func newPort(host provider.Host, options provider.Options, settings Provider) (*port, error) {
	epoll, err := sock.NewEpoll()
	if err != nil {
		return nil, err
	}
	p := &port{host: host, log: options.Log, nonce: binary.LittleEndian.Uint64(options.Endpoint[:]), settings: settings, epoll: epoll}
	p.managers.Store(new([]*manager))
	p.calls.Wake = host.Wake
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p, nil
}

func (p *port) Traits() provider.Traits {
	return provider.Traits{Class: provider.RDMA, MaxBody: maxBody, ResendTime: p.settings.resendTime()}
}

// Keep implements [provider.Keeper].
func (p *port) Keep(buf []byte, reuse provider.Reuse) (forget func()) {
	return p.kept.Keep(buf, reuse)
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

// endSessionsWith ends every session with an endpoint that has ended. Any goroutine may call it.
func (p *port) endSessionsWith(nonce uint64, cause error) {
	p.closedPeers.add(nonce)
	for _, x := range *p.managers.Load() {
		x.mu.Lock()
		x.endSessions(func(remote address) bool { return remote.Nonce == nonce }, cause)
		x.mu.Unlock()
	}
}

// Poll costs a call to C for each device that it looks at, so a quick one takes the idle devices in turn.
func (p *port) Poll(thorough bool) (busy bool) {
	freed := p.calls.Run()
	p.turn = (p.turn + 1) % len(p.devices)
	for i, d := range p.devices {
		if thorough || freed || d.activePolls > 0 || i == p.turn {
			busy = d.poll(freed) || busy
		}
	}
	if p.ranLateCalls {
		p.ranLateCalls = false
		for _, d := range p.devices {
			d.waiters.Resume()
		}
	}
	return busy || freed
}

// Arm asks once which devices have signalled, since arming each again would cost a system call or two.
func (p *port) Arm() (fd int, idle bool) {
	signalled, known := p.signalled[:0], false
	if len(p.devices) > 1 {
		n, err := unix.EpollWait(int(p.epoll), p.signalled[:], 0)
		signalled, known = p.signalled[:max(n, 0)], err == nil && n < len(p.signalled)
	}
	for _, d := range p.devices {
		if known && d.poller.StillArmed() && !slices.ContainsFunc(signalled, func(e unix.EpollEvent) bool { return int(e.Fd) == d.queue.FD() }) {
			continue
		}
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
	p.kept.Close()
	errs := []error{p.exits.close()}
	for _, d := range p.devices {
		errs = append(errs, d.close())
	}
	return errors.Join(append(errs, p.epoll.Close())...)
}
