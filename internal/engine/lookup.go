package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/handshake"
)

// maxLookups bounds how many of a host name's addresses are tried.
const maxLookups = 8

// maxBrokenLookups bounds how often they are tried again.
const maxBrokenLookups = 3

// A lookup asks who listens at a host and port, proving the shared key. With the
// address in hand, connecting goes as it does for a token: by shm, or on every rail.
type lookup struct {
	key     []byte
	request Request
	broken  bool // a connection was made, and failed with no refusal, as one that is altered does
	dialled map[*conn]provider.Rail
	reasons errs.List
	answer
}

type answer struct {
	addr address.Address
	port *failover.Port // that reached it
	rail provider.Rail  // where
}

// lookUp is called without the lock, as resolving a name may take long.
func (e *Endpoint) lookUp(ctx context.Context, target address.Target) (found answer, err error) {
	e.lock()
	keys := e.keys()
	e.unlock()
	if len(keys) == 0 {
		return answer{}, fmt.Errorf("%w: a host:port address needs a shared key: set WEFT_KEY on both sides", errs.ErrAuth)
	}
	ips, err := resolve(ctx, target.Host)
	if err != nil {
		return answer{}, err
	}
	e.lock()
	defer e.unlock()
	for broken := 0; len(keys) > 0; {
		l := &lookup{key: keys[0], dialled: map[*conn]provider.Rail{}}
		err = l.run(ctx, e, ips, target.Port)
		switch {
		case err == nil:
			return l.answer, nil
		case l.broken && broken < maxBrokenLookups && ctx.Err() == nil:
			broken++
		case errors.Is(err, errs.ErrAuth):
			keys = keys[1:]
		default:
			return answer{}, err
		}
	}
	return answer{}, err
}

func (l *lookup) run(ctx context.Context, e *Endpoint, ips []netip.Addr, number uint16) error {
	if e.closing {
		return errs.ErrClosed
	}
	o := e.newOp(connectOp, nil, nil)
	l.request = o.request()
	for _, port := range e.host.Ports {
		if resolver, ok := port.Driver.(provider.Resolver); ok {
			for _, ip := range ips[:min(len(ips), maxLookups)] {
				l.dial(e, port, resolver.RailAt(netip.AddrPortFrom(ip.Unmap(), number)))
			}
		}
	}
	l.giveUpIfAllFailed()
	e.lookups.push(o)
	_, err := e.run(ctx, o)
	for c := range l.dialled {
		e.unproven.close(c)
	}
	e.flush()
	return errors.Unwrap(err)
}

func resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (l *lookup) dial(e *Endpoint, port *failover.Port, remote provider.Rail) {
	c := e.newConn(port, handshake.Dial(e.host.Addr.ID, provider.ID{}, l.key, e.terms()))
	c.lookup = l
	if err := c.dial(provider.Rail{}, remote); err != nil {
		l.reasons = append(l.reasons, err)
		return
	}
	l.dialled[c] = remote
	e.unproven.add(c)
}

func (l *lookup) found(c *conn, addr address.Address) {
	c.e.unproven.close(c)
	if l.request.pending() {
		l.answer = answer{addr, c.Port, l.dialled[c]}
		l.request.op.finish(nil)
	}
}

func (l *lookup) failed(c *conn, err error) {
	refused := errors.Is(err, errs.ErrAuth) || errors.Is(err, errs.ErrVersion) || errors.Is(err, errNoHandshake)
	l.broken = l.broken || c.handshake.Awaits != handshake.Start && !refused
	l.reasons = append(l.reasons, err)
	l.giveUpIfAllFailed()
}

func (l *lookup) giveUpIfAllFailed() {
	for c := range l.dialled {
		if !c.Closed() {
			return
		}
	}
	switch o := l.request.op; {
	case !l.request.pending():
	case len(l.reasons) == 0:
		o.finish(fmt.Errorf("%w: a host:port address needs tcp: allow it in FI_PROVIDER", errs.ErrNoProvider))
	case errors.Is(l.reasons, errs.ErrAuth):
		o.finish(l.reasons)
	default:
		o.finish(errs.Lost(l.reasons))
	}
}
