package multirail

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

const (
	// A dial has its devices to itself for this long, and then the next candidate
	// for them starts beside it. So a dead candidate costs no more than this.
	stagger = 20 * time.Millisecond

	// An RDMA dial takes several commands to each device, and those beside it would only slow it.
	rdmaStagger = 200 * time.Millisecond

	// Long shots wait for no more than this many likelier dials to go unanswered.
	maxHeadStart = 8

	// Once the far kernel has answered, the wait is for a peer that may be busy.
	handshakeHold = 250 * time.Millisecond

	// A route that has never worked is tried this often once its tries are used up.
	rarely = 30 * time.Second

	// maxRoutes bounds what a peer can make us remember by changing its rails.
	maxRoutes = 2048

	// Never is when nothing is due.
	Never = time.Duration(math.MaxInt64)
)

// A Plan is the routes to one peer, and when to dial them. It aims to have every
// device at both ends in some working route. The zero value has no routes.
type Plan struct {
	routes     []*Route // best first
	remoteHost bool
	known      map[string][]provider.Rail // every rail that the peer has had, by provider
}

// Routes lists the routes, best first.
func (p *Plan) Routes() []*Route { return p.routes }

// Update takes in the rails as they are now.
func (p *Plan) Update(media []Medium, sameNode bool) {
	wasOffered := make(map[*Route]bool)
	for _, r := range p.routes {
		wasOffered[r] = r.offered
		r.possible, r.offered = r.fixed, r.fixed
	}
	p.remoteHost = false
	for _, m := range media {
		current := m.Remote
		m.Remote = p.remember(m.Provider, current)
		p.remoteHost = p.remoteHost || !sameNode && m.remoteHost()
		for _, fresh := range pair(m, current, sameNode) {
			r := p.Route(m.Provider, m.Traits, fresh.Local, fresh.Remote)
			r.Local, r.Remote, r.hint = fresh.Local, fresh.Remote, fresh.hint
			r.possible, r.offered = true, Has(current, r.Remote)
			if r.offered && !wasOffered[r] {
				r.retryAt, r.failures = 0, 0
			}
		}
	}
	p.routes = slices.DeleteFunc(p.routes, func(r *Route) bool { return !r.possible && !r.proven && !r.dialling })
	slices.SortStableFunc(p.routes, func(a, b *Route) int {
		return cmp.Or(cmp.Compare(a.Traits.Class, b.Traits.Class), cmp.Compare(a.hint, b.hint), cmp.Compare(a.distance(), b.distance()))
	})
}

// Move follows a rail, ours or the peer's, whose address has changed while its connections carry on.
func (p *Plan) Move(name string, from, to provider.Rail, ours bool) {
	for _, r := range p.routes {
		end := &r.Remote
		if ours {
			end = &r.Local
		}
		if r.Provider == name && same(*end, from) {
			*end = to
		}
	}
	if i := slices.IndexFunc(p.known[name], func(r provider.Rail) bool { return same(r, from) }); i >= 0 && !ours {
		p.known[name][i] = to
	}
}

// remember adds the rails that the peer has lost to those it has now. If the last
// path fails, it has no way to tell us that one of them is back.
func (p *Plan) remember(name string, current []provider.Rail) []provider.Rail {
	rails := slices.Clone(current)
	for _, rail := range p.known[name] {
		if !Has(rails, rail) && len(rails) < len(current)+provider.MaxRails {
			rails = append(rails, rail)
		}
	}
	if p.known == nil {
		p.known = make(map[string][]provider.Rail)
	}
	p.known[name] = rails
	return rails
}

// Route returns the route between two rails, adding it if it is new, as when the
// peer dialled it.
func (p *Plan) Route(name string, traits provider.Traits, local, remote provider.Rail) *Route {
	for _, r := range p.routes {
		if r.Provider == name && same(r.Local, local) && same(r.Remote, remote) {
			return r
		}
	}
	r := &Route{Provider: name, Traits: traits, Local: local, Remote: remote, hint: hintFor(local, remote)}
	if r.hint == forwarded {
		r.Between = Proxy
	}
	if len(p.routes) < maxRoutes {
		p.routes = append(p.routes, r)
	}
	return r
}

// Fix adds a route to a well-known address, which may be the only way through a NAT.
func (p *Plan) Fix(name string, traits provider.Traits, remote provider.Rail) {
	r := p.Route(name, traits, provider.Rail{}, remote)
	r.fixed, r.possible, r.offered = true, true, true
}

// Due returns the routes to dial now, and when to ask again if nothing happens.
// The caller reports on each with Reached, Prove and Fail.
func (p *Plan) Due(now time.Duration, working []*Route) (dial []*Route, next time.Duration) {
	next = Never
	busy, unanswered := slices.Clone(working), 0
	for _, r := range p.routes {
		if r.dialling && r.Traits.Lossless {
			return nil, Never // it either works or fails, and soon
		}
		if r.dialling && now < r.holdUntil {
			busy, next = append(busy, r), min(next, r.holdUntil)
		} else if r.dialling || r.onlyFailures() > 0 {
			unanswered++
		}
	}
	free := func(r *Route, needed int) bool {
		if len(working) == 0 && unanswered >= maxHeadStart {
			return r.freeEnds(slices.DeleteFunc(slices.Clone(busy), func(other *Route) bool { return other.hint != r.hint })) >= needed
		}
		return r.freeEnds(busy) >= needed && !r.yieldsTo(busy[len(working):])
	}
	// Routes that have only ever failed come last, or among very many some would never get a turn.
	candidates := slices.Clone(p.routes)
	slices.SortStableFunc(candidates, func(a, b *Route) int { return cmp.Compare(a.onlyFailures(), b.onlyFailures()) })
	// Pair off free devices first, and only then let leftovers share.
	for _, needed := range []int{2, 1} {
		for _, r := range candidates {
			if !r.worthDialling(len(working) == 0) || !free(r, needed) {
				continue
			}
			if needed == 1 && len(working) == 0 && r.Traits.Class == provider.RDMA {
				continue // a short address has only some of the peer's devices
			}
			at := r.nextTry(len(working) == 0)
			if now < at && r.Traits.Lossless {
				return nil, at
			}
			if now < at {
				next = min(next, at)
				continue
			}
			r.dialling, r.holdUntil = true, now+stagger
			if r.Traits.Class == provider.RDMA {
				r.holdUntil = now + rdmaStagger
			}
			busy, dial, next = append(busy, r), append(dial, r), min(next, r.holdUntil)
		}
	}
	return dial, next
}

// worthDialling leaves out routes that cannot be dialled, or not yet. When cut
// off, it is worth trying a rail that the peer last said it had lost.
func (r *Route) worthDialling(cutOff bool) bool {
	switch {
	case r.dialling || r.spent():
		return false
	case cutOff:
		return r.possible
	}
	return r.offered
}

// spent reports whether a lossless route has had its chances. Such a medium has
// no outages to wait out.
func (r *Route) spent() bool { return r.Traits.Lossless && (r.refused() || r.failures >= 2) }

// freeEnds counts the route's devices that no busy route makes needless.
func (r *Route) freeEnds(busy []*Route) int {
	local, remote := 1, 1
	for _, other := range busy {
		if other.outdoes(r) {
			return 0
		}
		if r.sharesLocal(other) {
			local = 0
		}
		if r.sharesRemote(other) {
			remote = 0
		}
	}
	return local + remote
}

// yieldsTo holds back a long shot while a likelier dial is fresh.
func (r *Route) yieldsTo(dialling []*Route) bool {
	return slices.ContainsFunc(dialling, func(other *Route) bool {
		return other.Provider == r.Provider && other.hint < r.hint && other.onlyFailures() <= r.onlyFailures()
	})
}

// onlyFailures is 1 for a route that has been tried and has never worked, and otherwise 0.
func (r *Route) onlyFailures() int {
	if r.proven || r.Traits.Lossless {
		return 0
	}
	return min(r.failures, 1)
}

func (r *Route) nextTry(cutOff bool) time.Duration {
	tries := 2
	if r.hint == sameSubnet {
		tries = 16
	}
	if !r.proven && !cutOff && r.failures >= tries {
		return r.retryAt + rarely
	}
	return r.retryAt
}

// Reached records that the medium has connected, and the handshake has begun.
func (r *Route) Reached(now time.Duration) { r.holdUntil = now + handshakeHold }

// Prove records a handshake that succeeded, on our dial or else on the peer's.
func (r *Route) Prove(dialled bool) {
	r.dialling = r.dialling && !dialled
	r.proven, r.failures, r.Err = true, 0, nil
}

// Fail records a dial that failed.
func (r *Route) Fail(now time.Duration, err error) {
	r.dialling = false
	r.failures++
	r.Break(now, err)
}

// Break records that a proven connection failed.
func (r *Route) Break(now time.Duration, err error) { r.Err, r.retryAt = err, now+r.backoff.Fail(now) }

// RetryBy shortens the back-off.
func (r *Route) RetryBy(at time.Duration) { r.retryAt = min(r.retryAt, at) }

// Postpone records a dial that was put off, through no fault of the route.
func (r *Route) Postpone(now time.Duration) { r.dialling, r.retryAt = false, now+stagger }

// Hopeless reports whether a first connection is not worth waiting for: every
// route has been tried, and the likeliest place to find the peer refused us.
func (p *Plan) Hopeless() bool {
	best, network := anyRoute, false
	for _, r := range p.routes {
		if r.failures == 0 || r.Traits.Lossless && !r.spent() {
			return false
		}
		if !r.onHost() {
			best, network = min(best, r.hint), true
		}
	}
	if network {
		return slices.ContainsFunc(p.routes, func(r *Route) bool { return !r.onHost() && r.hint == best && r.refused() })
	}
	// With the peer on another host and no network rail here, a link may yet come up.
	return !p.remoteHost && !slices.ContainsFunc(p.routes, func(r *Route) bool { return !r.refused() && !r.spent() })
}

// Repeats reports whether a route's failure is not worth telling: it was a second try at an
// address, or a try on this host for a peer that is said to be elsewhere.
func (p *Plan) Repeats(r *Route) bool {
	return !r.proven && slices.ContainsFunc(p.routes, func(other *Route) bool {
		return r.hint == anyRoute && other.hint < anyRoute && other.Remote.Addr == r.Remote.Addr && other.Err != nil ||
			r.Remote.Scope == provider.Loopback && p.remoteHost && !other.onHost()
	})
}

// HasForwarded reports whether the peer is said to be behind a NAT or a proxy. Its own addresses
// may then be other hosts' here.
func (p *Plan) HasForwarded() bool {
	return slices.ContainsFunc(p.routes, func(r *Route) bool { return r.hint == forwarded })
}

// Contradicts reports whether a likelier route has been refused, so that whatever
// listens at the end of this one is probably not the peer.
func (p *Plan) Contradicts(route *Route) bool {
	return slices.ContainsFunc(p.routes, func(r *Route) bool {
		return r.refused() && r.onHost() == route.onHost() && (r.hint < route.hint || r.Traits.Lossless)
	})
}
