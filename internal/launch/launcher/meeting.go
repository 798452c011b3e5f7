package launcher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/errs"
)

const (
	// The others look for rank 0 at the spare port once they have not found it for this long.
	spareAfter = time.Second

	// A port that is in use is given this long to come free, or to answer as Weft.
	busyPortWait = 250 * time.Millisecond

	// Endpoints that only dial listen here, and so leave the user's range to the job's own.
	firstDynamicPort, lastDynamicPort = 49152, 65535

	hintOtherPort = "set WEFT_RENDEZVOUS to a host:port of rank 0 that is free"
)

// A meetingPoint is where rank 0 listens, and the others call it.
type meetingPoint struct {
	host   string
	port   uint16
	config fabric.Config
}

func newMeetingPoint(address string, config fabric.Config) (meetingPoint, error) {
	host, digits, err := net.SplitHostPort(address)
	port, errPort := strconv.ParseUint(digits, 10, 16)
	_, errParse := fabric.ParseAddr(address)
	if errors.Join(err, errPort, errParse) != nil {
		return meetingPoint{}, errors.New("the rendezvous must be host:port, with an IPv6 host in brackets and a port from 1 to 65535")
	}
	if config.Key == "" {
		return meetingPoint{}, fmt.Errorf("the rendezvous at %s needs a key: set WEFT_KEY to the same long, random secret for every rank", address)
	}
	config.Provider, config.Providers = "tcp", nil
	return meetingPoint{strings.TrimLeft(host, " \"'"), uint16(port), config}, nil
}

// spare is for when another program has a port that the user did not choose. It is far from
// that, since jobs take ports in runs. Its key is its own, as it may be another job's first choice.
func (m meetingPoint) spare() meetingPoint {
	const distance = 1009
	m.config.Key = fmt.Sprintf("spare for port %d: %s", m.port, m.config.Key)
	m.config.OldKey = m.config.Key
	if m.port > lastDynamicPort-distance {
		m.port -= distance
	} else {
		m.port += distance
	}
	return m
}

func (m meetingPoint) String() string { return net.JoinHostPort(m.host, strconv.Itoa(int(m.port))) }

func (m meetingPoint) isLoopback() bool { return isLoopback(m.host) }

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}

// listenHost is empty, for every interface, since rank 0 may not know itself by the name that the
// others use. That goes for localhost too, which it is often given while they have its address,
// unless the user keeps the rank's own endpoint to loopback.
func (m meetingPoint) listenHost() string {
	own, _, _ := net.SplitHostPort(m.config.Listen)
	if m.isLoopback() && (m.host != "localhost" && m.host != "127.0.0.1" || isLoopback(own)) {
		return m.host
	}
	return ""
}

func (m meetingPoint) listen(ctx context.Context) (*fabric.Endpoint, error) {
	config := m.config
	config.Listen = net.JoinHostPort(m.listenHost(), strconv.Itoa(int(m.port)))
	// Another rank of this host may have picked the port for a moment, or the last job may be leaving it.
	for deadline := time.Now().Add(busyPortWait); ; time.Sleep(busyPortWait / 10) {
		ep, err := fabric.Open(config)
		switch {
		case errors.Is(err, syscall.EACCES):
			return nil, fmt.Errorf("port %d needs privileges (%w): %s", m.port, syscall.EACCES, hintOtherPort)
		case !errors.Is(err, syscall.EADDRINUSE):
			return ep, err
		case time.Now().After(deadline) || ctx.Err() != nil:
			return nil, fmt.Errorf("another program or job has port %d (%w): %s", m.port, syscall.EADDRINUSE, hintOtherPort)
		}
	}
}

func (m meetingPoint) openDialler() (*fabric.Endpoint, fabric.Addr, error) {
	addr, _ := fabric.ParseAddr(m.String()) // newMeetingPoint has checked it
	config := m.config
	config.Listen, config.TCPPortLow, config.TCPPortHigh = ":0", firstDynamicPort, lastDynamicPort
	if m.isLoopback() {
		config.Listen = "127.0.0.1:0"
	}
	ep, err := fabric.Open(config)
	return ep, addr, err
}

// hasRankZero reports whether what has the port on this host is another rendezvous, at which the other ranks will stop.
func (m meetingPoint) hasRankZero(ctx context.Context) bool {
	m.host = "127.0.0.1"
	ep, addr, err := m.openDialler()
	if err != nil {
		return false
	}
	defer CloseWithin(ep, BriefClose)
	ctx, cancel := context.WithTimeout(ctx, busyPortWait)
	defer cancel()
	_, err = ep.Connect(ctx, addr)
	return err == nil || errors.Is(err, fabric.ErrAuth) || errors.Is(err, errs.ErrVersion)
}

// A call is a connection to rank 0, or why there is none.
type call struct {
	ep   *fabric.Endpoint
	zero *fabric.Peer
	err  error
}

// call keeps trying, since rank 0 may start last, and its name may be unknown until then. It tells
// notWeft each time that something else has taken the connection, and stops if that returns true.
func (m meetingPoint) call(ctx context.Context, notWeft func(error) (stop bool)) call {
	ep, addr, err := m.openDialler()
	if err != nil {
		return call{err: err}
	}
	reason := errors.New("no answer")
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second/4) {
		zero, err := ep.Connect(ctx, addr)
		switch {
		case err == nil:
			return call{ep: ep, zero: zero}
		case errors.Is(err, fabric.ErrAuth):
			err = fmt.Errorf("give every rank the same WEFT_KEY, and every job a port of its own: %w", err)
		case errors.Is(err, errs.ErrVersion):
			err = fmt.Errorf("rank 0: %w", err)
		case errors.Is(err, errs.ErrNotWeft) && notWeft(err):
			err = fmt.Errorf("another program has port %d: %s: %w", m.port, hintOtherPort, err)
		case ctx.Err() != nil:
			if errors.Is(err, fabric.ErrPeerLost) {
				reason = err
			}
			err = fmt.Errorf("%w: rank 0 did not arrive, or has given up: %w%s", context.Cause(ctx), reason, m.advice(reason))
		default:
			reason = err
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
			continue
		}
		CloseWithin(ep, BriefClose)
		return call{err: err}
	}
}

// advice names the likely causes of not finding a rank 0 that is running.
func (m meetingPoint) advice(reason error) string {
	switch {
	case errors.Is(reason, errs.ErrNotWeft):
		return fmt.Sprintf("; a proxy does that while rank 0 is not listening, but if another program has port %d, %s", m.port, hintOtherPort)
	case m.isLoopback():
		return fmt.Sprintf("; %s is this host, so if rank 0 is on another, give its address", m.host)
	case errors.Is(reason, syscall.ECONNREFUSED):
		return fmt.Sprintf("; if it is running, check that it listens there and not only on loopback, that FI_TCP_IFACE and WEFT_RAILS allow that address, and that port %d is forwarded", m.port)
	}
	return fmt.Sprintf("; if it is running, check its address, that FI_TCP_IFACE and WEFT_RAILS allow it, and that no firewall blocks port %d", m.port)
}

// callWithSpare is call at both ports at once.
func (m meetingPoint) callWithSpare(ctx context.Context) call {
	calling, stop := context.WithCancel(ctx)
	defer stop()
	patient, impatient := context.WithTimeout(calling, spareAfter)
	defer impatient()
	atSpare := make(chan call, 1)
	go func() {
		<-patient.Done()
		c := call{err: calling.Err()}
		if c.err == nil {
			c = m.spare().call(calling, func(error) bool { return false })
		}
		if c.err == nil {
			stop()
		}
		atSpare <- c
	}()
	first := m.call(calling, func(error) bool {
		impatient()
		return false
	})
	stop()
	spare := <-atSpare
	switch {
	case spare.err != nil:
		return first
	case first.err == nil:
		CloseWithin(first.ep, BriefClose)
	}
	return spare
}
