package fabric

import (
	"context"
	"iter"
	"net/netip"
	"time"

	"github.com/weft-fabric/weft/failover"
)

// PathState says what a path is doing.
type PathState string

// The states of a path.
const (
	// PathActive carries traffic.
	PathActive = PathState(failover.Active)
	// PathStandby works, but a better class of path or the cap on rails leaves it idle.
	PathStandby = PathState(failover.Standby)
	// PathSuspect has fallen behind or silent, and traffic avoids it.
	PathSuspect = PathState(failover.Suspect)
	// PathDown has no connection. It is redialled while the peer lives.
	PathDown = PathState(failover.Down)
)

// PathInfo describes one local device paired with one of a peer's. Its counts
// run on across reconnections.
type PathInfo struct {
	Provider     string
	Device       string
	RemoteDevice string
	State        PathState

	// The ends of its latest connection, as this host sees them. They are zero unless it is tcp.
	LocalAddr, RemoteAddr netip.AddrPort

	// Proxied says that something between the two hosts ends the connection and makes another.
	Proxied bool

	// These are as in [Counts].
	BytesSent, BytesReceived       uint64
	MessagesSent, MessagesReceived uint64
	Resends, Altered               uint64
	Failovers                      int

	// Sealed says that its bytes are encrypted and authenticated; see [Config.Encrypt].
	Sealed bool

	// Flows counts the connections that the path has for large transfers, beside its own.
	// They come as more of them raise its rate, and go when they are idle.
	Flows int

	// On tcp, the kernel's smoothed round trip, which includes time in queues, on the slowest of
	// the path's connections; and the packets that it has sent again on all that there have been.
	SmoothedRTT time.Duration
	Retransmits uint64

	RTT time.Duration // the least measured lately; zero if unknown
	Err error         // why it last stopped working
}

func pathInfoOf(p failover.PathInfo) PathInfo {
	return PathInfo{
		Provider: p.Provider, Device: p.Device, RemoteDevice: p.RemoteDevice, State: PathState(p.State),
		BytesSent: p.BytesSent, BytesReceived: p.BytesReceived, MessagesSent: p.MessagesSent, MessagesReceived: p.MessagesReceived,
		Resends: p.Resends, Altered: p.Altered, Sealed: p.Sealed, Failovers: p.Failovers, Flows: p.Flows, RTT: p.RTT, Err: p.Err,
		LocalAddr: p.LocalAddr, RemoteAddr: p.RemoteAddr, Proxied: p.Proxied, SmoothedRTT: p.SmoothedRTT, Retransmits: p.Retransmits,
	}
}

// Paths describes every path that has worked to this peer, best first.
func (p *Peer) Paths() []PathInfo { return p.Stats().Paths }

// A PathEvent says that a path has changed state.
type PathEvent struct {
	Peer   *Peer
	Path   PathInfo
	Missed int // events dropped before this one because the reader was 1,024 behind
}

// WatchPaths subscribes to the state changes of every peer's paths, from this
// call until ctx ends or the endpoint closes. Range over the result once.
func (e *Endpoint) WatchPaths(ctx context.Context) iter.Seq[PathEvent] {
	events, stop := e.engine.WatchPaths(ctx)
	return func(yield func(PathEvent) bool) {
		defer stop()
		for event := range events {
			if !yield(PathEvent{(*Peer)(event.Peer), pathInfoOf(event.Path), event.Missed}) {
				return
			}
		}
	}
}
