//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A scenario is what a conversation cannot hold, because it needs a process to stop or
// end at a known point, or an operation to fail. The conversations go on meanwhile.
type scenario struct {
	name  string
	every int // it is played in one round of this many
	play  func(*injector)
}

var scenarios = []scenario{
	{"deadlines", 1, (*injector).playDeadlines},
	{"close-delivers", 1, (*injector).playCloseDelivers},
	{"close-reports", 1, (*injector).playCloseReports},
	{"bad-memory", 1, (*injector).playBadMemory},
	{"closed-space", 1, (*injector).playClosedSpace},
	{"leftovers", 2, (*injector).playLeftovers},
	{"long-stop", 4, (*injector).playLongStop},
}

func chosenScenarios() []scenario {
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return *only != "" && s.name != *only })
}

// playNext plays a scenario while one link is faulty, which leaves every pair a rail.
func (s *injector) playNext() {
	if len(s.round) == 0 {
		s.round = slices.DeleteFunc(chosenScenarios(), func(c scenario) bool { return s.rounds%c.every != 0 })
		s.random.Shuffle(len(s.round), func(i, j int) { s.round[i], s.round[j] = s.round[j], s.round[i] })
		s.rounds++
	}
	if len(s.round) == 0 {
		return
	}
	next, kind := s.round[0], s.random.IntN(linkKinds)
	s.round = s.round[1:]
	f := kinds[kind].inject(s, link{s.random.IntN(*hostCount), s.random.IntN(*railCount)})
	next.play(s)
	f.heal()
	s.count(kind, f)
	s.played[next.name]++
}

func (s *injector) playedAll() bool { return len(s.played) == len(chosenScenarios()) }

func (s *injector) anyRank() *rank { return s.ranks[s.random.IntN(len(s.ranks))] }

// startClient starts a process that holds no conversations, on any host.
func (s *injector) startClient(env ...string) *lab.Process {
	env = append(env, fmt.Sprint("FI_SHM_DISABLE_CMA=", s.random.IntN(2) == 0))
	return s.spawn(s.random.IntN(*hostCount), -1, env...)
}

func (s *injector) closeClient(client *lab.Process) {
	s.await(closeEndpoint.Start(client, lab.None{}))
	client.Exit()
}

// A part is one process's side of a scenario. Both sides get the same Seed.
type part struct {
	Peer string // the other side's token
	Seed uint64
}

// parts returns what a and b each need to play a scenario together.
func (s *injector) parts(a, b *lab.Process) (forA, forB part) {
	seed := s.random.Uint64()
	return part{b.Token, seed}, part{a.Token, seed}
}

func (p part) random() *rand.Rand { return rand.New(rand.NewPCG(p.Seed, 0)) }

// space keeps the scenario's messages from the conversations'.
func (p part) space() fabric.Space { return self.endpoint.Space(fmt.Sprint(p.Seed)) }

// sizes gives both sides the same list of up to count message sizes.
func (p part) sizes(count, limit int) []int {
	random := p.random()
	sizes := make([]int, 1+random.IntN(count))
	for i := range sizes {
		sizes[i] = anySize(random, limit)
	}
	return sizes
}

// A side is a part as its own process plays it. Its context ends if it hangs.
type side struct {
	part
	ctx  context.Context
	peer *fabric.Peer
	step func()
}

func newSide(name string, play func(side) error) lab.Role[part, lab.None] {
	return lab.NewTask("soak: "+name, func(ctx context.Context, r *lab.Rank, p part) error {
		ctx, cancel := context.WithTimeout(ctx, hangAfter)
		defer cancel()
		peer, err := peerAt(p.Peer)
		if err != nil {
			return err
		}
		return play(side{p, ctx, peer, r.Step})
	})
}

// send sends the payload that has the tag's number.
func (s side) send(tag, size int) error {
	return s.space().Send(s.ctx, s.peer, fabric.Tag(tag), lab.Payload(tag, size))
}

// receive receives what send sent, and checks it.
func (s side) receive(ctx context.Context, tag, size int) error {
	buf := make([]byte, size)
	status, err := s.space().Recv(ctx, s.match(tag), buf)
	if err != nil {
		return err
	}
	return lab.CheckPayload(buf[:status.Len], tag, size)
}

func (s side) match(tag int) fabric.Match { return fabric.Match{From: s.peer, Tag: fabric.Tag(tag)} }

// markTag is for an empty message that tells the other side how far this one has got.
const markTag = 1 << 30

// exchangeMarks has both sides send and receive, which proves that they are connected.
var exchangeMarks = newSide("exchange marks", func(s side) error {
	sending := s.space().PostSendSync(s.peer, markTag, nil)
	if err := s.receive(s.ctx, markTag, 0); err != nil {
		return err
	}
	_, err := sending.Wait(s.ctx)
	return err
})

func (s *injector) connect(a, b *lab.Process) {
	forA, forB := s.parts(a, b)
	s.await(exchangeMarks.Start(a, forA), exchangeMarks.Start(b, forB))
}

// expect returns an error unless got is the one wanted.
func expect(got, want error, what string) error {
	if errors.Is(got, want) {
		return nil
	}
	return fmt.Errorf("%s gave %q in place of %q", what, fmt.Sprint(got), fmt.Sprint(want))
}
