package lab

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Layout is hosts that a test wires together itself, with routers, NATs, tunnels and
// firewalls. It needs root.
type Layout struct {
	// These start with only loopback. A process on one has its own hostname and /dev/shm, and is pid 1.
	Hosts []Host

	network *Network
}

// NewLayout makes so many hosts.
func NewLayout(t T, hosts int) *Layout {
	t.Helper()
	c := NewCluster(t, make([]int, hosts)...)
	return &Layout{c.Hosts, c.network}
}

func (l *Layout) namespace(h Host) string { return l.network.name + "-" + h.name }

// Run runs a shell script in a host's network, and returns its output. It must succeed.
func (l *Layout) Run(h Host, format string, args ...any) string {
	l.network.t.Helper()
	return l.network.run("net", h.name, "sh", "-ec", fmt.Sprintf(format, args...))
}

// Cable joins two hosts. Each end is a device and its addresses, as in "eth0 198.18.0.1/24".
func (l *Layout) Cable(a Host, endA string, b Host, endB string) {
	l.network.t.Helper()
	device := func(end string) string { return strings.Fields(end)[0] }
	l.Run(a, "ip link add %s type veth peer name %s netns %s", device(endA), device(endB), l.namespace(b))
	l.configure(a, endA)
	l.configure(b, endB)
	Await(l.network.t, "the cable is up", func() bool {
		return strings.Contains(l.Run(a, "ip link show %s", device(endA)), "state UP") && strings.Contains(l.Run(b, "ip link show %s", device(endB)), "state UP")
	})
}

func (l *Layout) configure(h Host, end string) {
	l.network.t.Helper()
	l.Run(h, `set -- %s; device=$1; shift
		echo 0 >/proc/sys/net/ipv6/conf/$device/accept_dad
		ip link set dev $device up
		for address; do ip addr add $address dev $device; done`, end)
}

// Tunnel joins two hosts by tun devices, as a VPN does. Its ends are as for Cable.
func (l *Layout) Tunnel(a Host, endA string, b Host, endB string) {
	t := l.network.t
	t.Helper()
	ends := [2]*os.File{l.openTun(a, endA), l.openTun(b, endB)}
	var relays sync.WaitGroup
	for i, from := range ends {
		relays.Go(func() {
			for packet := make([]byte, 1<<16); ; {
				n, err := from.Read(packet)
				if err != nil {
					return
				}
				_, _ = ends[1-i].Write(packet[:n]) // it is lost if the far end is down
			}
		})
	}
	t.Cleanup(func() {
		must(t, cmp.Or(ends[0].Close(), ends[1].Close()))
		relays.Wait()
	})
}

func (l *Layout) openTun(h Host, end string) *os.File {
	t := l.network.t
	t.Helper()
	request, err := unix.NewIfreq(strings.Fields(end)[0])
	must(t, err)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	var fd int
	must(t, l.Within(h, func() error {
		fd, err = unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		return cmp.Or(err, unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	}))
	l.configure(h, end)
	return os.NewFile(uintptr(fd), "tun")
}

// Within calls f in a host's network, where the sockets that it makes then stay. Any goroutine may call it.
func (l *Layout) Within(h Host, f func() error) error {
	runtime.LockOSThread()
	ours, errOurs := os.Open("/proc/thread-self/ns/net")
	theirs, errTheirs := os.Open("/run/netns/" + l.namespace(h))
	defer ours.Close()
	defer theirs.Close()
	if err := cmp.Or(errOurs, errTheirs, unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET)); err != nil {
		runtime.UnlockOSThread()
		return err
	}
	result := f()
	if err := unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET); err != nil {
		return err // the thread stays locked, and ends with its goroutine
	}
	runtime.UnlockOSThread()
	return result
}

// Listen is net.Listen on a host, until the test ends at the latest.
func (l *Layout) Listen(h Host, address string) (listener net.Listener) {
	t := l.network.t
	t.Helper()
	must(t, l.Within(h, func() (err error) {
		// With no host, Go would go by whether the first namespace that it saw has IPv6.
		if strings.HasPrefix(address, ":") {
			address = "[::]" + address
		}
		listener, err = net.Listen("tcp", address)
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() }) // the test may have
	return listener
}

// Dial is net.Dial from a host, to an IP address and port.
func (l *Layout) Dial(from Host, address string) (conn net.Conn, err error) {
	err = l.Within(from, func() error {
		conn, err = net.DialTimeout("tcp", address, 2500*time.Millisecond)
		return err
	})
	return conn, err
}

// PlainTCP reports whether a dial from one host gets to a listener on another, at a port of all its addresses.
func (l *Layout) PlainTCP(from Host, address string, to Host, port int) bool {
	l.network.t.Helper()
	listener := l.Listen(to, fmt.Sprint(":", port))
	defer listener.Close()
	conn, err := l.Dial(from, address)
	if err != nil {
		return false
	}
	defer conn.Close()
	must(l.network.t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(time.Second)))
	accepted, err := listener.Accept()
	if err != nil {
		return false
	}
	must(l.network.t, accepted.(*net.TCPConn).SetLinger(0)) // so that the port is free at once
	return accepted.Close() == nil
}
