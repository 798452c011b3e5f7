package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/handshake"
)

var errNoHandshake = errors.New("no handshake")

// unproven are the connections that belong to no peer: incoming ones until they prove
// the secret, and lookups.
type unproven struct {
	e    *Endpoint
	list []unprovenConn // oldest first
}

type unprovenConn struct {
	*conn
	deadline time.Duration
}

// accept makes room by dropping the oldest, so that idle connections cannot lock others out.
func (u *unproven) accept(port *failover.Port, driver provider.Conn) *conn {
	e := u.e
	if len(u.list) >= maxUnproven {
		u.dropOldest(fmt.Errorf("%d newer connections are in their handshakes", maxUnproven))
	}
	c := e.newConn(port, handshake.Accept(e.host.Addr.ID, e.terms()))
	c.attach(driver)
	c.handshake.NoLookups = port.NoLookups
	if len(port.AlsoAt) > 0 {
		local, _ := c.Addrs()
		c.handshake.NoLookups = port.NoLookups || slices.Contains(port.AlsoAt, local.Port())
	}
	if e.closing && len(e.peers.list) == 0 {
		c.Close()
	} else {
		u.add(c)
	}
	return c
}

func (u *unproven) add(c *conn) {
	loop := &u.e.loop
	deadline := loop.Now + u.e.config.PeerTimeout
	u.list, loop.Due = append(u.list, unprovenConn{c, deadline}), min(loop.Due, deadline)
}

func (u *unproven) remove(c *conn) {
	if i := slices.IndexFunc(u.list, func(other unprovenConn) bool { return other.conn == c }); i >= 0 {
		u.list = slices.Delete(u.list, i, i+1)
	}
}

func (u *unproven) close(c *conn) {
	if !c.Closed() {
		u.remove(c)
		c.Close()
	}
}

func (u *unproven) closeAll() {
	for _, c := range u.list {
		c.Close()
	}
	u.list = nil
}

func (u *unproven) drop(c *conn, reason error) {
	u.close(c)
	switch {
	case c.lookup != nil:
		c.lookup.failed(c, reason)
	case errors.Is(reason, provider.ErrAltered): // it has been logged
	case errors.Is(reason, errs.ErrProtocol):
		c.warn("dropped a stranger's connection", slog.String("reason", reason.Error()))
	case c.handshake.Awaits != handshake.Over:
		c.Port.Log.Debug("dropped a stranger's connection", "reason", reason)
	}
}

// dropOldest tells a slow dialler to try again. It may only be stopped, and must not take
// the hang-up for our exit.
func (u *unproven) dropOldest(reason error) {
	c := u.list[0].conn
	if c.lookup == nil && c.handshake.Awaits != handshake.Over {
		c.Post(handshake.Retry.Header(), nil)
	}
	u.drop(c, reason)
}

func (u *unproven) expire() {
	loop := &u.e.loop
	for len(u.list) > 0 && loop.Now >= u.list[0].deadline {
		u.dropOldest(fmt.Errorf("%w within %v", errNoHandshake, u.e.config.PeerTimeout))
	}
	for _, c := range slices.Backward(u.list) {
		if c.lookup == nil || c.handshake.Awaits == handshake.Start {
			continue
		}
		next, err := c.ProbeLookup(loop.Now)
		loop.Due = min(loop.Due, next)
		if err != nil {
			u.drop(c.conn, err)
		}
	}
	if len(u.list) > 0 {
		loop.Due = min(loop.Due, u.list[0].deadline)
	}
}
