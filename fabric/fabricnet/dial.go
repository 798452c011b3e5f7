package fabricnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// helloTimeout is how long an endpoint gets to show that it serves streams.
const helloTimeout = 5 * time.Second

// Dial opens a stream to a service at another endpoint, or at this one. It
// connects the two if need be. Once it has returned, ctx has no effect.
//
// If nobody listens for the service, its backlog is full, or the two endpoints have
// 65,536 streams open, the error wraps [syscall.ECONNREFUSED]. That takes at most one
// round trip, unless the other endpoint has never listened or dialed. Such a one cannot
// answer, and gets five seconds to start.
func Dial(ctx context.Context, endpoint *fabric.Endpoint, addr fabric.Addr, service string) (net.Conn, error) {
	c, err := dial(ctx, endpoint, addr, service)
	if err == nil {
		return c, nil
	}
	if interrupted(ctx, err) {
		err = ctx.Err() // unwrapped, for net.Error's Timeout to see
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: Addr{addr.String(), service}, Err: err}
}

func dial(ctx context.Context, endpoint *fabric.Endpoint, addr fabric.Addr, service string) (*Conn, error) {
	if err := checkService(service); err != nil {
		return nil, err
	}
	peer, err := endpoint.Connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	m := muxOf(endpoint)
	m.start()
	s := m.sessionWith(peer)
	if err := s.greet(ctx); err != nil {
		return nil, s.report(err)
	}

	c, why := s.addDialed(service)
	if why != notRefused {
		return nil, why.err()
	}
	post(s.opens, peer, fabric.Tag(c.id.otherEnd()), append([]byte{version}, service...))
	err = c.awaitAnswer(ctx)
	if err == nil {
		return c, nil
	}
	if interrupted(ctx, err) {
		// A reset could overtake the request, and leave the other end open for ever.
		go func() {
			if c.awaitAnswer(context.Background()) == nil {
				c.reset()
			}
		}()
	}
	return nil, s.report(err)
}

// greet makes sure that the peer has a session with us. If it does not take the
// hello, that is withdrawn, so nothing is left with an endpoint that has no use for it.
func (s *session) greet(ctx context.Context) error {
	if s.greeted.Load() {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	_, err := s.hellos.PostSendSync(s.peer, 0, nil).Wait(limited)
	if err == nil {
		s.greeted.Store(true)
	} else if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		return refused(fmt.Sprintf("no answer in %v, so that endpoint has never listened, or its process is stopped", helloTimeout))
	}
	return err
}

// awaitAnswer unlocks an accepted stream's reader, and forgets any other. If ctx
// ends first, it does neither.
func (c *Conn) awaitAnswer(ctx context.Context) error {
	status, err := c.session.streams.Recv(ctx, c.reader.match, nil)
	switch _, k, argument := parseTag(status.Tag); {
	case interrupted(ctx, err):
		return err
	case err != nil && !errors.Is(err, fabric.ErrTruncated):
	case k == kindAccepted:
		c.reader.unlock()
		return nil
	case k == kindRefused:
		err = refusal(argument).err()
	default:
		err = protocolError("did not answer the dial")
	}
	c.session.forget(c)
	return err
}
