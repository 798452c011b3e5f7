package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

var errRetired = errors.New("other paths cover both of its devices")

// A selection is the paths that carry a peer's traffic now.
type selection struct {
	primary    *path   // for sequenced frames
	active     []*path // for chunks
	anyWorking bool    // if not, they are suspect but the best there is

	theirMaxRails int
	lastRoute     *multirail.Route // to name in errors
	links         []*link
}

// selectPaths chooses afresh, after any path has come, gone or changed state.
// Both sides choose alike, so that replies carry the medium's acknowledgements.
func (p *Peer) selectPaths() {
	p.anyWorking = slices.ContainsFunc(p.paths, (*path).working)
	p.active = p.active[:0]
	for _, t := range p.paths {
		if t.working() || !p.anyWorking {
			p.active = append(p.active, t)
		} else {
			t.evacuate()
		}
	}
	if i := slices.IndexFunc(p.active, func(t *path) bool { return t.lossless }); i >= 0 {
		p.active = append(p.active[:0], p.active[i])
	}
	mirror := !p.leads()
	slices.SortStableFunc(p.active, func(a, b *path) int { return multirail.Compare(a.route, b.route, mirror) })
	p.active = p.active[:p.activeLimit()]

	p.primary, p.lanes = quickest(p.active), p.lanes[:0]
	for _, t := range p.active {
		p.lanes = append(p.lanes, &t.lane)
	}
	if t := p.primary; t != nil {
		p.lastRoute, p.eagerLimit = t.route, t.port.eagerLimit()
	}
	p.reportLinks()
	p.flushSoon()
}

// activeLimit counts how many of the sorted paths are of the best class and
// within both sides' caps.
func (p *Peer) activeLimit() int {
	n := 0
	for n < len(p.active) && p.active[n].port.traits.Class == p.active[0].port.traits.Class {
		n++
	}
	for _, limit := range [...]int{p.e.config.MaxRails, p.theirMaxRails} {
		if limit > 0 {
			n = min(n, limit)
		}
	}
	return n
}

// quickest returns the first path that is not clearly slower than another.
func quickest(paths []*path) *path {
	least := multirail.Never
	for _, t := range paths {
		least = min(least, t.health.RTT())
	}
	for _, t := range paths {
		if t.health.RTT() <= 2*least+2*time.Millisecond {
			return t
		}
	}
	return nil
}

// retireRedundant has the other side close paths that add nothing, such as the
// second of two dials that crossed.
func (p *Peer) retireRedundant() {
	for p.leads() {
		var working []*path
		var routes []*multirail.Route
		for _, t := range p.paths {
			if t.working() {
				working, routes = append(working, t), append(routes, t.route)
			}
		}
		i := multirail.Redundant(routes)
		if i < 0 {
			return
		}
		t := working[i]
		t.post(wire.Header{Kind: wire.Retire}, nil)
		t.retiring, t.deadline = true, p.e.now+time.Second
		p.tickBy(t.deadline)
		p.selectPaths()
	}
}
