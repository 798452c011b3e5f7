// Package tcp is the provider for TCP over IPv4 and IPv6. Each network interface
// is a rail, and sockets are bound to their interface so that rails add up and
// fail apart.
//
// A frame is a 32-bit little-endian word, the head, and the body. The word is the
// body's length, with the top bit set if the body was lent. Between hosts, the
// frames that follow the handshake travel in sealed records.
package tcp

import (
	"log/slog"
	"net/netip"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

// Provider opens TCP ports. The zero value uses every interface and any free port.
type Provider struct {
	// Listen is a well-known host:port. With a host, that port is open only there, and the other
	// rails get another. With a loopback host, there are no other rails.
	Listen string

	// Interface is the one interface to use; "lo" or "loopback" for none but
	// loopback, which serves peers on this host in any case.
	Interface string

	// PortLow and PortHigh bound the port that is picked, inclusively.
	PortLow, PortHigh int
}

// Name returns "tcp".
func (Provider) Name() string { return address.TCP }

const (
	maxBody = 64 << 10
	maxLent = 1 << 20

	// maxFlows at the 5 Gbit/s to which clouds hold a flow make 160 Gbit/s.
	maxFlows = 32

	// Quick polls ask epoll about inactive connections this often, so that idle connections
	// cost little to active ones, or to another provider.
	epollWhenActive, epollWhenIdle = 8, 128
)

type port struct {
	host   provider.Host
	log    *slog.Logger
	poller *sock.Poller

	listeners
	monitor

	conns       int
	active      []*conn
	corked      []*conn // by a job, in case no frame follows after all
	epoch       uint64  // counts thorough polls
	sleepyUntil uint64  // an epoch soon after the last Arm
	sinceEpoll  int     // quick polls since epoll was asked
	waiting     int     // times that a connection waits for epoll: to connect, for room, or for the rest of a lent body

	input   []byte // every connection reads through this
	buffers bufpool.Pool
	outputs [][]byte // spare
}

// Open implements [provider.Provider].
func (p Provider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	poller, err := sock.NewPoller(options.Log, host.Wake)
	if err != nil {
		return nil, err
	}
	pt := &port{host: host, log: options.Log, poller: poller, input: make([]byte, 2*maxBody)}
	if err := pt.start(p, options.Rails); err != nil {
		poller.Close()
		return nil, err
	}
	return pt, nil
}

func (pt *port) start(p Provider, rails []string) error {
	at, err := resolveListen(p.Listen)
	if err != nil {
		return err
	}
	pt.selection = selection{iface: p.Interface, rails: rails, loopbackOnly: at.Addr().IsLoopback()}
	// Subscribe first, so that no change falls between the scan and the events.
	refusal := pt.subscribe()
	if refusal != nil && !forbidden(refusal) {
		return refusal
	}
	found, err := scan()
	switch {
	case forbidden(err) && p.Interface == "" && len(rails) == 0:
		pt.log.Warn("cannot list the interfaces, so other hosts can call this one only in a job, by host:port or at WEFT_ADVERTISE", "reason", err)
	case err != nil:
		return err
	case refusal != nil:
		pt.log.Info("the kernel will not tell of changes to interfaces, so they are looked at every "+rescanPause.String(), "reason", refusal)
		pt.scanRegularly()
	}
	if err := pt.selection.check(found); err != nil {
		return err
	}
	if err := pt.listenFirst(at, p.PortLow, p.PortHigh); err != nil {
		return err
	}
	pt.updateRails(found)
	return nil
}

func (pt *port) Traits() provider.Traits {
	return provider.Traits{Class: provider.Socket, MaxBody: maxBody, MaxLent: maxLent, MaxFlows: maxFlows, AnyRoute: !pt.selection.narrow()}
}

func (pt *port) Rails() []provider.Rail { return pt.rails }

// RailAt implements [provider.Resolver].
func (pt *port) RailAt(at netip.AddrPort) provider.Rail { return address.ForwardedRail(at) }

func (pt *port) Poll(thorough bool) (busy bool) {
	busy = pt.readActive(thorough || pt.waiting > 0)
	if thorough {
		pt.epoch++
		pt.uncork()
		pt.deactivateIdle()
		busy = pt.collectScan() || busy
	}
	if due := thorough || pt.epollDue(); !due {
		return busy
	}
	pt.sinceEpoll = 0
	if ready := pt.poller.Poll(); ready {
		pt.sinceEpoll = epollWhenIdle // where there was some, there may be more
		return true
	}
	return busy
}

func (pt *port) epollDue() bool {
	if pt.conns == 0 {
		return false
	}
	pt.sinceEpoll++
	return pt.waiting > 0 || pt.sinceEpoll >= epollWhenIdle || pt.sinceEpoll >= epollWhenActive && len(pt.active) > 0
}

func (pt *port) uncork() {
	for _, c := range pt.corked {
		c.Flush()
	}
	pt.corked = slices.Delete(pt.corked, 0, len(pt.corked))
}

func (pt *port) Arm() (fd int, idle bool) {
	pt.uncork()
	pt.sleepyUntil = pt.epoch + idlePolls
	idle = pt.result.Load() == nil
	for _, c := range pt.active {
		idle = c.rejoinEpoll() && idle
	}
	return pt.poller.FD(), idle
}

func (pt *port) Close() error {
	pt.scans.Wait()
	pt.poller.Close()
	return nil
}

func (pt *port) countWaiting(more bool) {
	if more {
		pt.waiting++
	} else {
		pt.waiting--
	}
}
