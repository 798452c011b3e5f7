package lab

import (
	"context"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// A Path is a [fabric.PathInfo] that can travel between processes.
type Path struct {
	Provider, Device, RemoteDevice string
	State                          fabric.PathState
	BytesSent, BytesReceived       uint64
	Failovers, Flows               int
	Sealed, Proxied                bool
	LocalAddr, RemoteAddr          netip.AddrPort
	Resends, Altered               uint64
	RTT                            time.Duration
	Err                            string
}

// PathOf converts one.
func PathOf(info fabric.PathInfo) Path {
	path := Path{
		Provider: info.Provider, Device: info.Device, RemoteDevice: info.RemoteDevice, State: info.State,
		BytesSent: info.BytesSent, BytesReceived: info.BytesReceived, Failovers: info.Failovers, Flows: info.Flows, Resends: info.Resends, Altered: info.Altered, Sealed: info.Sealed, RTT: info.RTT,
		Proxied: info.Proxied, LocalAddr: info.LocalAddr, RemoteAddr: info.RemoteAddr,
	}
	if info.Err != nil {
		path.Err = info.Err.Error()
	}
	return path
}

// Paths returns what [fabric.Peer.Paths] says of another process.
func (p *Process) Paths(to *Process) []Path {
	p.t.Helper()
	return listPaths.Run(p, to.Token)
}

// ActivePaths returns those of Paths that carry traffic.
func (p *Process) ActivePaths(to *Process) []Path {
	p.t.Helper()
	return slices.DeleteFunc(p.Paths(to), func(path Path) bool { return path.State != fabric.PathActive })
}

var listPaths = NewRole("list paths", func(_ context.Context, r *Rank, token string) (paths []Path, _ error) {
	for _, info := range r.Peer(token).Paths() {
		paths = append(paths, PathOf(info))
	}
	return paths, nil
})

// PathChanges returns all that [fabric.Endpoint.WatchPaths] has reported about
// paths from one device since the endpoint opened.
func (p *Process) PathChanges(device string) []Path {
	p.t.Helper()
	return slices.DeleteFunc(listChanges.Run(p, None{}), func(path Path) bool { return path.Device != device })
}

var listChanges = NewRole("list path changes", func(_ context.Context, r *Rank, _ None) ([]Path, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.changes), nil
})

func (r *rankState) record(events iter.Seq[fabric.PathEvent]) {
	for event := range events {
		r.mu.Lock()
		r.changes = append(r.changes, PathOf(event.Path))
		r.mu.Unlock()
	}
}
