package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
)

// maxLookups bounds how many of a host name's addresses are tried.
const maxLookups = 8

// A lookup asks who listens at a host and port, proving the shared key. With the
// card in hand, connecting goes as it does for a token: by shm, or on every rail.
type lookup struct {
	request Request
	paths   []*path
	reasons reasonList
	answer
}

type answer struct {
	card address.Card
	port *port         // that reached it
	rail provider.Rail // where
}

// lookUp is called without the lock, as resolving a name may take long.
func (e *Endpoint) lookUp(ctx context.Context, target address.Target) (answer, error) {
	if e.config.Key == "" {
		return answer{}, fmt.Errorf("%w: a host:port address needs a shared key: set WEFT_KEY on both sides", ErrAuth)
	}
	ips, err := resolve(ctx, target.Host)
	if err != nil {
		return answer{}, err
	}
	e.lock()
	defer e.unlock()
	if e.closing {
		return answer{}, ErrClosed
	}
	o := e.newOp(connectOp, nil, nil)
	l := &lookup{request: o.request()}
	for _, pt := range e.ports {
		if resolver, ok := pt.Port.(provider.Resolver); ok {
			for _, ip := range ips[:min(len(ips), maxLookups)] {
				l.dial(pt, resolver.RailAt(netip.AddrPortFrom(ip.Unmap(), target.Port)))
			}
		}
	}
	l.giveUpIfSpent()
	e.lookups.push(o)
	_, err = e.run(ctx, o)
	for _, t := range l.paths {
		if t.stage != closed {
			t.close()
		}
	}
	e.flush()
	return l.answer, errors.Unwrap(err)
}

func resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (l *lookup) dial(pt *port, remote provider.Rail) {
	t := pt.newPath(dialling)
	t.greeting.dialled, t.greeting.lookup, t.greeting.rail = true, l, remote
	conn, err := pt.Dial(provider.Rail{}, remote, t)
	if err != nil {
		l.reasons = append(l.reasons, err)
		return
	}
	t.attach(conn)
	l.paths = append(l.paths, t)
	pt.e.addStranger(t)
}

func (l *lookup) found(t *path, card address.Card) {
	t.close()
	if l.request.pending() {
		l.answer = answer{card, t.port, t.greeting.rail}
		l.request.op.finish(nil)
	}
}

func (l *lookup) failed(err error) {
	l.reasons = append(l.reasons, err)
	l.giveUpIfSpent()
}

func (l *lookup) giveUpIfSpent() {
	for _, t := range l.paths {
		if t.stage != closed {
			return
		}
	}
	switch o := l.request.op; {
	case !l.request.pending():
	case len(l.reasons) == 0:
		o.finish(fmt.Errorf("%w: a host:port address needs tcp: allow it in FI_PROVIDER", ErrNoProvider))
	case errors.Is(l.reasons, ErrAuth):
		o.finish(l.reasons)
	default:
		o.finish(fmt.Errorf("%w: %w", ErrPeerLost, l.reasons))
	}
}
