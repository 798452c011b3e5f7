package tcp

import (
	"errors"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

func newSocket(family netip.Addr) (int, error) {
	domain := unix.AF_INET6
	if family.Is4() {
		domain = unix.AF_INET
	}
	return sock.New(domain, unix.SOCK_STREAM)
}

// tune sets options that only help, so a kernel without one is no error.
// Accepted sockets inherit them from their listener.
func tune(fd int, loopback bool) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	// Window probes would back off to two minutes, hiding a host that dies while its
	// process is not reading. The kernel gives up after twice this, so it is no lower.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_RTO_MAX_MS, 3000) // from Linux 6.15
	if loopback {
		// There is no network to be fair to, and a default that paces costs time.
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	}
}

func sockaddr(at netip.AddrPort, zone int) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port()), ZoneId: uint32(zone)}
}

// bind ties a socket to an interface as well as to its address. The address alone
// would leave the routing table to send two NICs of one subnet out of the first.
func (pt *port) bind(fd int, n nic, port uint16) error {
	if n.device != "" && n.kind != provider.Unbound {
		err := unix.BindToDevice(fd, n.device)
		if errors.Is(err, unix.EPERM) {
			pt.warnUnbound.Do(func() {
				pt.log.Warn("cannot bind sockets to interfaces, so rails on one subnet may share one interface; Linux 5.7 allows it")
			})
		} else if err != nil {
			return sock.Explain("binding to "+n.device, err)
		}
	}
	return sock.Explain("bind", unix.Bind(fd, sockaddr(netip.AddrPortFrom(n.subnet.Addr(), port), n.index)))
}

func addrPortOf(name unix.Sockaddr) netip.AddrPort {
	switch at := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(at.Addr), uint16(at.Port))
	case *unix.SockaddrInet6:
		ip := netip.AddrFrom16(at.Addr).Unmap()
		if at.ZoneId != 0 {
			ip = ip.WithZone(strconv.Itoa(int(at.ZoneId)))
		}
		return netip.AddrPortFrom(ip, uint16(at.Port))
	}
	return netip.AddrPort{}
}

// Addrs implements [provider.Addresser]. An end that the kernel has forgotten is zero.
func (c *conn) Addrs() (local, remote netip.AddrPort) {
	ours, _ := unix.Getsockname(c.fd)
	theirs, _ := unix.Getpeername(c.fd)
	return addrPortOf(ours), addrPortOf(theirs)
}
