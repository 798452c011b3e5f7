package engine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	// maxLookups is the most of a host name's addresses that are tried at once.
	maxLookups = 32

	// maxBrokenLookups bounds how often one that breaks is made again.
	maxBrokenLookups = 3

	// Once one of a name's addresses has given an answer, the silent ones get this long. It allows
	// for one TCP retransmission.
	silentAddressWait = 2 * time.Second

	// Meanwhile the others are asked again this often, since the server may be starting.
	askAgainEvery = 50 * time.Millisecond
)

var errReflected = fmt.Errorf("%w: a proxy or NAT sent the call back to this endpoint", errs.ErrAuth)

// A lookup asks who listens at an IP address and port, proving the shared key. With the
// address in hand, connecting goes as it does for a token: by shm, or on every rail.
type lookup struct {
	request Request
	broken  bool         // a connection was made, and failed with no refusal, as one that is altered does
	reached *atomic.Bool // set once the far kernel has answered
	addr    address.Address
}

type answer struct {
	addr address.Address
	port *failover.Port // that reached it
	rail provider.Rail  // where
}

// lookUp is called without the lock, as resolving a name may take long.
func (e *Endpoint) lookUp(ctx context.Context, target address.Target) (answer, error) {
	if err := ctx.Err(); err != nil {
		return answer{}, err
	}
	e.lock()
	keys := e.keys()
	e.unlock()
	if len(keys) == 0 {
		return answer{}, fmt.Errorf("%w: a host:port address needs a shared key: set WEFT_KEY on both sides", errs.ErrAuth)
	}
	ips, err := address.Resolve(ctx, target.Host)
	if err != nil {
		return answer{}, err
	}
	var failures errs.List
	for some := range slices.Chunk(ips, maxLookups) {
		found, reasons := e.askAll(ctx, some, target, keys)
		if reasons == nil {
			return found, nil
		}
		failures = append(failures, reasons...)
	}
	switch {
	case errors.Is(failures, errs.ErrClosed):
		return answer{}, errs.ErrClosed
	case errors.Is(failures, errs.ErrNoProvider):
		return answer{}, failures[0]
	case errors.Is(failures, errs.ErrAuth):
		return answer{}, failures
	case ctx.Err() != nil:
		return answer{}, ctx.Err()
	}
	return answer{}, errs.Lost(failures)
}

// askAll returns the first answer from any of the addresses, or each one's failure.
func (e *Endpoint) askAll(ctx context.Context, ips []netip.Addr, target address.Target, keys [][]byte) (answer, errs.List) {
	type result struct {
		i     int
		found answer
		err   error
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	each, stop := context.WithCancel(ctx)
	defer stop()
	results, reached := make(chan result), make([]atomic.Bool, len(ips))
	for i, ip := range ips {
		asking.Go(func() {
			for again := true; again && each.Err() == nil; {
				found, err := e.askWithEach(each, netip.AddrPortFrom(ip, target.Port), keys, &reached[i])
				select {
				case results <- result{i, found, err}:
				case <-each.Done():
				}
				select {
				case <-time.After(askAgainEvery):
				case <-each.Done():
				}
				again = errors.Is(err, provider.ErrGone)
			}
		})
	}
	failures := make(errs.List, len(ips))
	named := ips[0].String() != target.Host
	var late <-chan time.Time
	for slices.Contains(failures, nil) {
		select {
		case r := <-results:
			if r.err == nil {
				return r.found, nil
			}
			failures[r.i] = r.err
			if named {
				failures[r.i] = fmt.Errorf("%v: %w", ips[r.i], r.err)
			}
			if late == nil && (errors.Is(r.err, provider.ErrGone) || errors.Is(r.err, errs.ErrAuth) || errors.Is(r.err, errs.ErrProtocol)) {
				late = time.After(silentAddressWait)
			}
		case <-late:
			for i, err := range failures {
				if err == nil && !reached[i].Load() { // otherwise the server is there, and may be busy
					failures[i] = fmt.Errorf("%v: no answer", ips[i])
				}
			}
		case <-ctx.Done():
			return answer{}, errs.List{ctx.Err()}
		}
	}
	return answer{}, failures
}

// askWithEach tries the keys in turn.
func (e *Endpoint) askWithEach(ctx context.Context, at netip.AddrPort, keys [][]byte, reached *atomic.Bool) (found answer, err error) {
	e.lock()
	defer e.unlock()
	i := slices.IndexFunc(e.host.Ports, func(port *failover.Port) bool {
		_, resolves := port.Driver.(provider.Resolver)
		return resolves
	})
	switch {
	case e.closing:
		return found, errs.ErrClosed
	case i < 0:
		return found, fmt.Errorf("%w: a host:port address needs tcp: allow it in FI_PROVIDER", errs.ErrNoProvider)
	}
	found.port = e.host.Ports[i]
	found.rail = found.port.Driver.(provider.Resolver).RailAt(at)
	for broken := 0; len(keys) > 0; {
		l := &lookup{reached: reached}
		err = l.run(ctx, e, found.port, found.rail, keys[0])
		switch {
		case l.broken && broken < maxBrokenLookups && ctx.Err() == nil:
			broken++
		case errors.Is(err, errs.ErrAuth):
			keys = keys[1:]
		default:
			found.addr = l.addr
			return found, err
		}
	}
	return found, err
}

func (l *lookup) run(ctx context.Context, e *Endpoint, port *failover.Port, remote provider.Rail, key []byte) error {
	if e.closing {
		return errs.ErrClosed
	}
	c := e.newConn(port, handshake.Dial(e.host.Addr.ID, provider.ID{}, key, e.terms()))
	c.lookup = l
	if err := c.dial(provider.Rail{}, remote); err != nil {
		return err
	}
	o := e.newOp(connectOp, nil, nil)
	o.role, l.request = Expendable, o.request() // Connect counts one failure for all its tries
	e.unproven.add(c)
	e.lookups.push(o)
	_, err := e.run(ctx, o)
	e.unproven.close(c)
	e.flush()
	return errors.Unwrap(err)
}

func (l *lookup) found(c *conn, addr address.Address) {
	c.e.unproven.close(c)
	if l.request.pending() {
		l.addr = addr
		l.request.op.finish(nil)
	}
}

func (l *lookup) failed(c *conn, err error) {
	reached := c.handshake.Awaits != handshake.Start
	refused := errors.Is(err, errs.ErrAuth) || errors.Is(err, errs.ErrVersion) || errors.Is(err, errs.ErrOtherEndpoint)
	l.broken = reached && !refused && !errors.Is(err, errNoHandshake)
	if c.handshake.Awaits == wire.Challenge && !refused {
		err = fmt.Errorf("%w: %w", errs.ErrNotWeft, err)
	}
	if l.request.pending() {
		l.request.op.finish(err)
	}
}
