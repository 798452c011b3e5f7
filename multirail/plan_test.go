package multirail

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric/provider"
)

// rails reads a list such as "eth0=10.0.0.1/24 eth1=10.1.0.1/24".
func rails(list string) (all []provider.Rail) {
	for item := range strings.FieldsSeq(list) {
		device, subnet, _ := strings.Cut(item, "=")
		rail := provider.Rail{Device: device, Addr: subnet, Subnet: netip.MustParsePrefix(subnet)}
		if rail.Subnet.Addr().IsLoopback() {
			rail.Scope = provider.Loopback
		}
		all = append(all, rail)
	}
	return all
}

func name(r *Route) string { return r.Local.Device + ">" + r.Remote.Device }

func planFor(local, remote string) *Plan {
	p := new(Plan)
	p.Update([]Medium{{Provider: "tcp", Local: rails(local), Remote: rails(remote)}}, false)
	return p
}

// settle dials for a second. Routes that are not live never answer.
func settle(p *Plan, live string) (working []string, dials int, firstAt time.Duration) {
	var up []*Route
	for now := time.Duration(0); now < time.Second; now += time.Millisecond {
		due, _ := p.Due(now, up)
		for _, r := range due {
			dials++
			if live == "all" || slices.Contains(strings.Fields(live), name(r)) {
				r.Prove(true)
				if len(up) == 0 {
					firstAt = now
				}
				up = append(up, r)
			}
		}
		if i := Redundant(up); i >= 0 {
			up = slices.Delete(up, i, i+1)
		}
	}
	for _, r := range up {
		working = append(working, name(r))
	}
	return working, dials, firstAt
}

func TestPairing(t *testing.T) {
	for title, c := range map[string]struct {
		local, remote, live, want string
		dials                     int
		firstAt                   time.Duration
	}{
		"opposite order": {"a=10.0.0.1/24 b=10.1.0.1/24", "x=10.1.0.2/24 y=10.0.0.2/24", "all", "a>y b>x", 2, 0},
		"one subnet":     {"a=10.0.0.1/24 b=10.0.0.2/24", "x=10.0.0.3/24 y=10.0.0.4/24", "all", "a>x b>y", 2, 0},
		"crossed cables": {"a=10.0.0.1/24 b=10.0.0.2/24", "x=10.0.0.3/24 y=10.0.0.4/24", "a>y b>x", "a>y b>x", 4, stagger},
		"three to one":   {"a=10.0.0.1/24 b=10.0.0.2/24 c=10.0.0.3/24", "x=10.0.0.4/24", "all", "a>x b>x c>x", 3, 0},
		"routed":         {"a=10.0.0.1/24 b=10.1.0.1/24", "x=10.2.0.1/24 y=10.3.0.1/24", "all", "a>x b>y", 2, 0},
		"both families":  {"a=10.0.0.1/24 a=fd00::1/64", "x=10.0.0.2/24 x=fd00::2/64", "all", "a>x", 1, 0},
		"same bridge":    {"docker0=172.17.0.1/16 a=10.0.0.1/24", "docker0=172.17.0.1/16 x=10.0.0.2/24", "a>x", "a>x", 1, 0},
		"false hint":     {"a=172.17.0.2/16", "docker0=172.17.0.1/16 x=10.0.0.2/24", "a>x", "a>x", 2, stagger},
		"this host":      {"lo=127.0.0.1/8 a=10.0.0.1/24", "lo=127.0.0.1/8 a=10.0.0.1/24", "all", "lo>lo", 1, 0},
		"another host":   {"lo=127.0.0.1/8 a=10.0.0.1/24", "lo=127.0.0.1/8 x=10.0.0.2/24", "all", "a>x", 1, 0},
	} {
		t.Run(title, func(t *testing.T) {
			working, dials, firstAt := settle(planFor(c.local, c.remote), c.live)
			assert.ElementsMatch(t, strings.Fields(c.want), working)
			assert.Equal(t, c.dials, dials)
			assert.Equal(t, c.firstAt, firstAt)
		})
	}
}

func TestSharedMemoryIsTriedFirstAndOnlyOnOneNode(t *testing.T) {
	memory := []provider.Rail{{Device: "memory", Addr: "m", Scope: provider.Node}}
	media := []Medium{
		{"tcp", provider.Traits{Class: provider.Socket}, rails("a=10.0.0.1/24"), rails("x=10.0.0.2/24")},
		{"shm", provider.Traits{Class: provider.Memory, Lossless: true}, memory, memory},
	}
	var elsewhere, cloned Plan
	elsewhere.Update(media, false)
	assert.Len(t, elsewhere.Routes(), 1)

	cloned.Update(media, true)
	first, _ := cloned.Due(0, nil)
	if assert.Len(t, first, 1) && assert.Equal(t, "shm", first[0].Provider) {
		first[0].Fail(0, provider.ErrGone)
		assert.False(t, cloned.Hopeless())
		second, _ := cloned.Due(0, nil)
		assert.Equal(t, "a>x", name(second[0]))
	}
}

func TestARailThatThePeerLostIsTriedOnlyWhenCutOff(t *testing.T) {
	const local = "a=10.0.0.1/24 b=10.1.0.1/24"
	p := planFor(local, "x=10.0.0.2/24 y=10.1.0.2/24")
	p.Update([]Medium{{Provider: "tcp", Local: rails(local), Remote: rails("x=10.0.0.2/24")}}, false)
	due, _ := p.Due(0, p.Routes()[:1])
	assert.Empty(t, due)
	working, _, _ := settle(p, "b>y")
	assert.Equal(t, []string{"b>y"}, working)
}

func TestOnlyARefusalIsHopeless(t *testing.T) {
	p := planFor("a=10.0.0.1/24", "x=10.0.0.2/24")
	p.Routes()[0].Fail(0, errors.New("no route to host"))
	assert.False(t, p.Hopeless())
	p.Routes()[0].Fail(0, provider.ErrGone)
	assert.True(t, p.Hopeless())
}

func TestNearRailsComeFirstAtBothEnds(t *testing.T) {
	far := &Route{Local: provider.Rail{Device: "a", Far: true}, Remote: provider.Rail{Device: "x"}}
	near := &Route{Local: provider.Rail{Device: "b"}, Remote: provider.Rail{Device: "y"}}
	assert.Negative(t, Compare(near, far, false))
	assert.Negative(t, Compare(&Route{Local: near.Remote, Remote: near.Local}, &Route{Local: far.Remote, Remote: far.Local}, true))
}

func TestWhatRidesOnANICIsUsedOnlyWithoutOne(t *testing.T) {
	side := func(n string) []provider.Rail {
		all := rails("tun=10.9.0." + n + "/24 br=10." + n + ".0.1/24 eth=10.10" + n + ".0.1/24")
		all[0].Kind, all[1].Kind = provider.Tunnel, provider.Bridge
		return all
	}
	nat := provider.Rail{Device: "nat", Addr: "\x00\x07\xc6\x12\x00\x01", Kind: provider.Forwarded}
	order := []string{"eth>eth", "eth>br", ">nat", "tun>tun", "tun>eth", ">eth"}
	for i, want := range order {
		p := new(Plan)
		p.Update([]Medium{{Provider: "tcp", Traits: provider.Traits{AnyRoute: true}, Local: side("1"), Remote: append(side("2"), nat)}}, false)
		working, _, _ := settle(p, strings.Join(order[i:], " "))
		assert.Equal(t, []string{want}, working)
	}
}

func TestEveryRouteGetsATurnWhileOthersKeepFailing(t *testing.T) {
	var remote []provider.Rail
	for i := range 120 {
		remote = append(remote, rails(fmt.Sprintf("x=10.1.%d.1/24", i))...)
	}
	p, dialled := new(Plan), map[*Route]bool{}
	p.Update([]Medium{{Provider: "tcp", Traits: provider.Traits{AnyRoute: true}, Local: rails("a=10.0.0.1/24"), Remote: remote}}, false)
	var pending []*Route
	for now := time.Duration(0); now < 4*time.Second; now += stagger {
		due, _ := p.Due(now, nil)
		for _, r := range pending {
			r.Fail(now, errors.New("no answer"))
		}
		pending = due
		for _, r := range due {
			dialled[r] = true
		}
	}
	assert.Len(t, dialled, len(p.Routes()))
}

// One end dials, and the other retires what it finds redundant.
func TestTheTwoEndsAgreeOnAnyNetwork(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var media [2]Medium
		for side := range media {
			m := &media[side]
			m.Provider, m.Traits.AnyRoute = "tcp", random.IntN(4) > 0
			for i, subnet := range random.Perm(6)[:1+random.IntN(4)] {
				rail := rails(fmt.Sprintf("d%d=10.%d.0.%d/24", i, subnet, 1+side*min(subnet, 1)))[0] // both may have 10.0.0.1
				if m.Traits.AnyRoute && random.IntN(3) == 0 {
					rail.Kind = provider.RailKind(random.IntN(int(provider.Forwarded)))
				}
				rail.Addr += fmt.Sprint(side)
				m.Local = append(m.Local, rail)
			}
		}
		var dialler, acceptor Plan
		for range 1 + random.IntN(2) { // the second time, the dialler has lost a rail
			media[0].Remote, media[1].Remote = media[1].Local, media[0].Local
			dialler.Update(media[:1], false)
			acceptor.Update(media[1:], false)
			media[0].Local = media[0].Local[min(1, len(media[0].Local)-1):]
		}
		works := map[*Route]bool{}
		for _, r := range dialler.Routes() {
			works[r] = random.IntN(4) > 0
		}
		var ours, theirs []*Route
		for now := time.Duration(0); now < 6*time.Second; now += 100 * time.Millisecond {
			due, _ := dialler.Due(now, ours)
			for _, r := range due {
				if !works[r] {
					r.Fail(now, errors.New("no answer"))
					continue
				}
				r.Prove(true)
				ours, theirs = append(ours, r), append(theirs, acceptor.Route("tcp", media[1].Traits, r.Remote, r.Local))
				for i := Redundant(theirs); i >= 0; i = Redundant(theirs) {
					assert.Less(t, now, 4*time.Second, "seed %d: %v is still being retired", seed, ours[i])
					ours[i].Break(now, errors.New("retired"))
					ours, theirs = slices.Delete(ours, i, i+1), slices.Delete(theirs, i, i+1)
				}
			}
		}
	}
}
