package failover

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/multirail"
)

// Package fabric documents these states.
const (
	Active  = "active"
	Standby = "standby"
	Suspect = "suspect"
	Down    = "down"
)

// maxPaths is how many are remembered for one peer.
const maxPaths = 256

// Counts only ever rise. Package fabric documents them.
type Counts struct {
	BytesSent, BytesReceived       uint64
	MessagesSent, MessagesReceived uint64
	Resends, Altered               uint64
	Failovers                      int
}

// Add adds more to c.
func (c *Counts) Add(more Counts) {
	c.BytesSent += more.BytesSent
	c.BytesReceived += more.BytesReceived
	c.MessagesSent += more.MessagesSent
	c.MessagesReceived += more.MessagesReceived
	c.Resends += more.Resends
	c.Altered += more.Altered
	c.Failovers += more.Failovers
}

// Sent counts messages with so many bytes among them.
func (c *Counts) Sent(messages, bytes int) {
	c.MessagesSent += uint64(messages)
	c.BytesSent += uint64(bytes)
}

// Received is Sent the other way.
func (c *Counts) Received(messages, bytes int) {
	c.MessagesReceived += uint64(messages)
	c.BytesReceived += uint64(bytes)
}

// PathInfo describes a path.
type PathInfo struct {
	Provider, Device, RemoteDevice, State string
	Counts
	LocalAddr, RemoteAddr netip.AddrPort
	Sealed, Proxied       bool
	Flows                 int
	RTT, SmoothedRTT      time.Duration
	Retransmits           uint64
	Err                   error
}

// A path is the history of all connections between two devices.
type path struct {
	Counts
	route    *multirail.Route // the latest
	sealed   bool
	proxied  bool
	state    string
	rtt      time.Duration
	err      error
	holdDown multirail.Backoff

	local, remote netip.AddrPort // of the latest connection
	retransmits   uint64         // on those that have closed
}

func (h *history) describe(p *path) PathInfo {
	info := PathInfo{
		Provider: p.route.Provider, Device: p.route.Local.Device, RemoteDevice: p.route.Remote.Device, State: p.state,
		LocalAddr: p.local, RemoteAddr: p.remote, Counts: p.Counts, Sealed: p.sealed, RTT: p.rtt, Retransmits: p.retransmits, Err: p.err,
	}
	info.Proxied = p.proxied
	// Where the system chose the way, only the addresses say which devices it took.
	if p.remote.IsValid() && (info.Device == "" || p.route.Local.Kind == provider.Forwarded) {
		info.Device = deviceAt(h.paths.host.Addr.Rails, p.local.Addr())
	}
	if p.remote.IsValid() && info.RemoteDevice == "" {
		info.RemoteDevice = cmp.Or(deviceAt(h.paths.Connector.Addr.Rails, p.remote.Addr()), p.remote.Addr().String())
	}
	for c := range h.paths.AllConns {
		if c.path != p {
			continue
		}
		if c.flowOf != nil {
			info.Flows++
		}
		rtt, retransmits := c.measure()
		info.SmoothedRTT, info.Retransmits = max(info.SmoothedRTT, rtt), info.Retransmits+retransmits
	}
	return info
}

// rank orders paths by how useful their state is.
func (p *path) rank() int { return slices.Index([]string{Active, Standby, Suspect, Down}, p.state) }

func (p *path) fail(reason error) {
	p.Failovers++
	p.err = reason
}

func (p *path) covers(route *multirail.Route) bool {
	return p.route.Provider == route.Provider && p.route.Local.Device == route.Local.Device && p.route.Remote.Device == route.Remote.Device
}

// A history is a peer's paths as users see them.
type history struct {
	paths   *Paths
	list    []*path
	dropped Counts // of those that it no longer lists
}

func (h *history) pathFor(route *multirail.Route) *path {
	for _, p := range h.list {
		if p.covers(route) {
			p.route = route
			return p
		}
	}
	if i := slices.IndexFunc(h.list, func(p *path) bool { return p.state == Down }); i >= 0 && len(h.list) >= maxPaths {
		h.drop(h.list[i])
	}
	p := &path{route: route, state: Down}
	h.list = append(h.list, p)
	return p
}

// forget drops a path that ended by agreement, unless a connection still uses it. When
// redials cross, the word to retire one may overtake the end of the other's handshake,
// which must then find the path's history.
func (h *history) forget(p *path) {
	s := h.paths
	awaited := p.Failovers > 0 && slices.ContainsFunc(s.Connector.pending, func(c *Conn) bool { return p.covers(c.route) })
	if !s.Leaving && !awaited && !slices.ContainsFunc(s.Conns, func(c *Conn) bool { return c.path == p }) {
		h.drop(p)
	}
}

func (h *history) drop(p *path) {
	if i := slices.Index(h.list, p); i >= 0 {
		h.dropped.Add(p.Counts)
		h.list = slices.Delete(h.list, i, i+1)
	}
}

// update brings each path's state up to date, and tells of the changes.
func (h *history) update() {
	s := h.paths
	for _, p := range h.list {
		was := p.state
		p.state = h.stateOf(p)
		switch {
		case p.state == was || s.Leaving:
			continue
		case p.state == Suspect || p.state == Down:
			s.host.Log.Warn("path "+p.state, "peer", s.Name, "path", p.route.String(), "reason", p.err)
		default:
			s.host.Log.Info("path "+p.state, "peer", s.Name, "path", p.route.String())
		}
		s.owner.Changed(h.describe(p))
	}
}

// stateOf is the best state among the path's connections.
func (h *history) stateOf(p *path) string {
	state := Down
	for _, c := range h.paths.Conns {
		if c.path != p {
			continue
		}
		p.rtt, p.sealed, p.proxied, p.local, p.remote = c.RTT(), c.Sealed, c.proxied, c.local, c.remote
		switch {
		case c.Working() && slices.Contains(h.paths.Active, c):
			return Active
		case !c.health.Suspect():
			state = Standby
		case state == Down:
			state = Suspect
		}
	}
	return state
}

func (h *history) close() {
	for _, p := range h.list {
		p.state = Down
	}
}

// Describe lists the paths, best first.
func (s *Paths) Describe() []PathInfo {
	list := slices.Clone(s.history.list)
	slices.SortStableFunc(list, func(a, b *path) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), multirail.Compare(a.route, b.route, false))
	})
	infos := make([]PathInfo, len(list))
	for i, p := range list {
		infos[i] = s.history.describe(p)
	}
	return infos
}

// Listed is how many paths Describe lists.
func (s *Paths) Listed() int { return len(s.history.list) }

// Counts sums up every path that there has been.
func (s *Paths) Counts() Counts {
	counts := s.history.dropped
	for _, p := range s.history.list {
		counts.Add(p.Counts)
	}
	return counts
}
