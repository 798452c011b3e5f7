package job

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/fabric"
)

const portPrefix = "weftport1:" // the digit is the format's version

// A Port is a place to accept at that needs no name and no directory: its token says
// all that a client must know. Goroutines may share it.
type Port struct {
	process *process
	id      groupID
	open    context.Context
	cancel  context.CancelFunc
}

// OpenPort opens a port of this process. It is not a collective. Clients may queue
// at the port from now until it is closed.
func (g *Group) OpenPort() *Port {
	p := &Port{process: g.process, id: randomID()}
	p.open, p.cancel = context.WithCancel(g.process.lifetime)
	g.process.notices.register(p.id, func(receivedNotice) {})
	return p
}

// Token returns the port as one word of ASCII, for [Group.ConnectPort]. It holds the
// process's secret, so pass it as you would a password.
func (p *Port) Token() string {
	address := p.process.token()
	return fmt.Sprintf("%s%016x:%s:%s", portPrefix, uint64(p.id), portCheck(p.id), address)
}

// portCheck tells a token that was copied badly from one whose port has closed.
func portCheck(id groupID) string { return fmt.Sprintf("%04x", uint16(id.derive("check"))) }

// String returns a short name that is safe to show.
func (p *Port) String() string {
	return fmt.Sprintf("port %s of %v", portCheck(p.id), p.process.ep.Addr())
}

// Close gives [ErrPortClosed] to those who wait at the port, on both sides, and to all
// who come later. Groups that were made through it carry on.
func (p *Port) Close() {
	p.process.notices.unregister(p.id)
	p.cancel()
}

// AcceptPort is [Group.Accept] at a port that rank 0 has opened. Other ranks' port is
// not used, and may be nil.
func (g *Group) AcceptPort(ctx context.Context, port *Port) (*Group, error) {
	return g.pairUp(ctx, kindAccept, "", func(ctx context.Context) (*pairing, error) {
		if port == nil || port.process != g.process {
			return nil, errors.New("rank 0 must give a port that it has opened")
		}
		return g.acceptAtPort(ctx, port)
	})
}

func (g *Group) acceptAtPort(ctx context.Context, port *Port) (*pairing, error) {
	if port.open.Err() != nil {
		return nil, ErrPortClosed
	}
	whileOpen, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(port.open, stop)()
	pair, err := g.acceptClient(whileOpen, g.process.space(port.id, "door"))
	if interrupted(whileOpen, err) && ctx.Err() == nil {
		err = ErrPortClosed
	}
	return pair, err
}

// ConnectPort is [Group.Connect] to the port whose [Port.Token] rank 0 gives. Other
// ranks' token is not used. It waits for the server to accept, but a port that is
// closed gives [ErrPortClosed].
func (g *Group) ConnectPort(ctx context.Context, token string) (*Group, error) {
	return g.pairUp(ctx, kindConnect, "", func(ctx context.Context) (*pairing, error) {
		id, addr, err := parsePort(token)
		if err != nil {
			return nil, err
		}
		pair, err := g.connectToPort(ctx, addr, id)
		switch {
		case errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrPeerClosed):
			err = fmt.Errorf("%w: %w", ErrPortClosed, unwrapOp(err))
		case interrupted(ctx, err):
			err = fmt.Errorf("%v did not accept: %w", addr, contextError(ctx))
		}
		return pair, err
	})
}

func (g *Group) connectToPort(ctx context.Context, addr fabric.Addr, port groupID) (*pairing, error) {
	server, err := g.process.ep.Connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	queueing, stop := g.process.notices.whileOpen(ctx, server, port, ErrPortClosed)
	defer stop()
	pair, err := g.requestPairing(ctx, queueing, server, g.process.space(port, "door"))
	if interrupted(queueing, err) && ctx.Err() == nil {
		err = ErrPortClosed
	}
	return pair, err
}

// parsePort never quotes the token, which may be most of a secret.
func parsePort(token string) (groupID, fabric.Addr, error) {
	rest, isPort := strings.CutPrefix(strings.Trim(token, " \t\r\n\"'\ufeff"), portPrefix)
	if !isPort {
		return 0, fabric.Addr{}, fmt.Errorf("that is no port's token: those come from Port.Token, and start with %q", portPrefix)
	}
	number, rest, _ := strings.Cut(rest, ":")
	check, address, _ := strings.Cut(rest, ":")
	id, err := strconv.ParseUint(number, 16, 64)
	addr, addrErr := fabric.ParseAddr(address)
	if err != nil || addrErr != nil || check != portCheck(groupID(id)) {
		return 0, addr, errors.New("the port's token is damaged or cut short: copy all of what Port.Token returned")
	}
	return groupID(id), addr, nil
}
