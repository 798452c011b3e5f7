package tcp

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

func (pt *port) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	to, ok := address.DecodeSocket(remote.Addr)
	if !ok || local.Scope == provider.Loopback && !to.Addr().IsLoopback() {
		return nil, errors.New("malformed tcp address")
	}
	fd, err := newSocket(to.Addr())
	if err != nil {
		return nil, err
	}
	if err := pt.connect(fd, local, to); err != nil {
		sock.Close(fd)
		return nil, err
	}
	c := &conn{port: pt, fd: fd, connecting: true}
	c.attach(sink)
	if err := pt.add(c, unix.EPOLLOUT); err != nil {
		return nil, err
	}
	pt.waiting++
	return c, nil
}

func (pt *port) connect(fd int, local provider.Rail, to netip.AddrPort) error {
	zone, _ := strconv.Atoi(to.Addr().Zone()) // zero for none
	if local.Addr != "" && local.Scope == provider.Network {
		i := slices.IndexFunc(pt.nics, func(n nic) bool { return n.device == local.Device && n.subnet == local.Subnet })
		if i < 0 {
			return fmt.Errorf("interface %q is down", local.Device)
		}
		zone = pt.nics[i].index
		// Leaving the port to connect lets it be shared between destinations.
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
		if err := pt.bind(fd, pt.nics[i], 0); err != nil {
			return err
		}
	}
	tune(fd, to.Addr().IsLoopback())
	if err := unix.Connect(fd, sockaddr(to, zone)); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return connectError(err)
	}
	return nil
}

func connectError(err error) error {
	if errors.Is(err, unix.ECONNREFUSED) {
		return fmt.Errorf("%w: %w", provider.ErrGone, err)
	}
	return sock.Explain("connect", err)
}

func (pt *port) accept(fd int) {
	c := &conn{port: pt, fd: fd}
	if err := pt.add(c, unix.EPOLLIN); err != nil {
		pt.log.Warn("dropped a connection", "reason", err)
		return
	}
	c.Stuck() // to see the window while it is surely open
	c.attach(pt.host.Accept(c))
}

func (pt *port) add(c *conn, events uint32) error {
	if err := pt.poller.Add(c.fd, events, c.ready); err != nil {
		return err
	}
	c.watched = events
	pt.conns++
	return nil
}
