package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/multirail"
)

// Package fabric documents these states.
const (
	PathActive  = "active"
	PathStandby = "standby"
	PathSuspect = "suspect"
	PathDown    = "down"
)

// maxLinks is how many are remembered for one peer.
const maxLinks = 256

// A link is what users call a path: the history of all connections between two devices.
type link struct {
	Counts
	route   *multirail.Route // the latest
	state   string
	rtt     time.Duration
	err     error
	strikes failover.Backoff
}

// PathInfo describes a link.
type PathInfo struct {
	Provider, Device, RemoteDevice, State string
	Counts
	RTT time.Duration
	Err error
}

func (l *link) info() PathInfo {
	return PathInfo{
		Provider: l.route.Provider, Device: l.route.Local.Device, RemoteDevice: l.route.Remote.Device, State: l.state,
		Counts: l.Counts, RTT: l.rtt, Err: l.err,
	}
}

// rank orders links by how useful their state is.
func (l *link) rank() int {
	return slices.Index([]string{PathActive, PathStandby, PathSuspect, PathDown}, l.state)
}

func (l *link) fail(reason error) {
	l.Failovers++
	l.err = reason
}

func (l *link) covers(route *multirail.Route) bool {
	return l.route.Provider == route.Provider && l.route.Local.Device == route.Local.Device && l.route.Remote.Device == route.Remote.Device
}

func (p *Peer) linkFor(route *multirail.Route) *link {
	for _, l := range p.links {
		if l.covers(route) {
			l.route = route
			return l
		}
	}
	if i := slices.IndexFunc(p.links, func(l *link) bool { return l.state == PathDown }); i >= 0 && len(p.links) >= maxLinks {
		p.dropLink(p.links[i])
	}
	l := &link{route: route, state: PathDown}
	p.links = append(p.links, l)
	return l
}

// forgetLink drops a link that ended by agreement, unless a path still uses it.
// When redials cross, the word to retire one may overtake the end of the other's
// handshake, which must then find the link's history.
func (p *Peer) forgetLink(l *link) {
	awaited := l.Failovers > 0 && slices.ContainsFunc(p.greetings, func(t *path) bool { return t.route != nil && l.covers(t.route) })
	if !p.saidGoodbye && !awaited && !slices.ContainsFunc(p.paths, func(t *path) bool { return t.link == l }) {
		p.dropLink(l)
	}
}

func (p *Peer) dropLink(l *link) {
	if i := slices.Index(p.links, l); i >= 0 {
		p.tally.gone.add(l.Counts)
		p.links = slices.Delete(p.links, i, i+1)
	}
}

// reportLinks brings each link's state up to date, and tells of the changes.
func (p *Peer) reportLinks() {
	for _, l := range p.links {
		state := p.stateOf(l)
		if state == l.state {
			continue
		}
		l.state = state
		if p.saidGoodbye {
			continue
		}
		if state == PathSuspect || state == PathDown {
			p.log.Warn("path "+state, "path", l.route.String(), "reason", l.err)
		} else {
			p.log.Info("path "+state, "path", l.route.String())
		}
		for _, w := range p.e.watchers {
			w.tell(PathEvent{Peer: p, Path: l.info()})
		}
	}
}

// stateOf is the best state among the link's connections.
func (p *Peer) stateOf(l *link) string {
	state := PathDown
	for _, t := range p.paths {
		if t.link != l {
			continue
		}
		l.rtt = t.health.RTT()
		switch {
		case t.working() && slices.Contains(p.active, t):
			return PathActive
		case !t.health.Suspect():
			state = PathStandby
		case state == PathDown:
			state = PathSuspect
		}
	}
	return state
}

// describeLinks lists the peer's links, best first.
func (p *Peer) describeLinks() []PathInfo {
	links := slices.Clone(p.links)
	slices.SortStableFunc(links, func(a, b *link) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), multirail.Compare(a.route, b.route, false))
	})
	infos := make([]PathInfo, len(links))
	for i, l := range links {
		infos[i] = l.info()
	}
	return infos
}
