package credit

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const poolSize = 8 << 20

// A pair is a sender and its receiver, with no delay between them.
type pair struct {
	sender   Sender
	receiver Receiver
	held     []int
	now      time.Duration
}

func newPair(pool *Pool) *pair { return &pair{sender: NewSender(true), receiver: NewReceiver(pool)} }

// send reports whether the message went, and whether with its bytes.
func (p *pair) send(t *testing.T, size int) (sent, eager bool) {
	cost := Cost(size)
	eager = p.sender.CanSend(cost)
	if !eager {
		require.True(t, p.sender.Tight(), "the sender waits for a grant that is not coming")
		cost = Overhead
		if !p.sender.CanAnnounce() {
			return false, false
		}
	}
	p.sender.Spend(cost)
	require.True(t, eager && p.receiver.CoversPayload(cost) || !eager && p.receiver.CoversAnnouncement())
	p.receiver.Arrive(cost)
	p.receiver.Hold(cost)
	p.held = append(p.held, cost)
	p.review()
	return true, eager
}

func (p *pair) receive() {
	p.receiver.Release(p.held[0])
	p.held = p.held[1:]
	p.review()
}

func (p *pair) review() {
	p.now += time.Microsecond
	if p.receiver.Low() {
		if grant, ok := p.receiver.Review(p.now); ok {
			p.sender.Receive(grant)
		}
	}
}

func (p *pair) flood(t *testing.T, size int) (eager, announced int) {
	for {
		switch sent, withBytes := p.send(t, size); {
		case withBytes:
			eager++
		case sent:
			announced++
		default:
			return eager, announced
		}
	}
}

func TestFloodsStayInBudgetAndStarveNobody(t *testing.T) {
	pool, total := NewPool(poolSize), 0
	for peers := 1; peers <= 40; peers++ {
		p := newPair(pool)
		eager, announced := p.flood(t, 1000)
		assert.GreaterOrEqual(t, eager, Floor/Cost(1000), "peer %d lacks its floor", peers)
		assert.Greater(t, announced, 250, "peer %d cannot announce", peers)
		total += p.receiver.Held()
		require.LessOrEqual(t, total, poolSize+peers*2*Floor)
		require.LessOrEqual(t, pool.Lent(), poolSize)
	}
}

func TestAPeerKeepsItsFloorWhenThePoolIsSpent(t *testing.T) {
	pool := NewPool(poolSize)
	departed := NewReceiver(pool)
	departed.Hold(poolSize)
	departed.Close(0)
	p := newPair(pool)
	for i := range 10 * Floor / Cost(1000) {
		_, eager := p.send(t, 1000)
		require.True(t, eager, "message %d", i)
		p.receive()
	}
}

func TestEachReceiveLetsABlockedSenderGoOn(t *testing.T) {
	p := newPair(NewPool(poolSize))
	p.flood(t, 8)
	for range 100 {
		p.receive()
		sent, _ := p.send(t, 8)
		require.True(t, sent)
	}
	for len(p.held) > 0 {
		p.receive()
	}
	assert.False(t, p.sender.Tight())
	assert.True(t, p.sender.CanSend(Cost(64<<10)))
}

func TestRandomTrafficGivesEverythingBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	pool := NewPool(poolSize)
	pairs := []*pair{newPair(pool), newPair(pool), newPair(pool)}
	for i := range 300_000 {
		p, sendBias := pairs[rng.IntN(len(pairs))], 3+4*(i/30_000%2)
		if rng.IntN(10) < sendBias {
			p.send(t, rng.IntN(1<<rng.IntN(17)))
		} else if len(p.held) > 0 {
			p.receive()
		}
		require.LessOrEqual(t, pool.Lent(), poolSize)
	}
	for _, p := range pairs {
		for p.receiver.Close(0); len(p.held) > 0; {
			p.receive()
		}
	}
	assert.Zero(t, pool.Lent())
}

func TestOverspendingIsNoticed(t *testing.T) {
	receiver := NewReceiver(NewPool(poolSize))
	assert.True(t, receiver.CoversPayload(Floor))
	receiver.Arrive(Floor)
	assert.False(t, receiver.CoversPayload(Overhead) || receiver.CoversAnnouncement())
}

func TestAPeerThatComesWhileThePoolIsOverdrawnMayOnlyAnnounce(t *testing.T) {
	pool := NewPool(poolSize)
	ended := NewReceiver(pool)
	ended.Hold(Overhead)
	ended.Close(poolSize + MaxOverdraft)
	newcomer := NewReceiver(pool)
	newcomer.Review(0)
	assert.False(t, newcomer.StartedWithFloor() || newcomer.CoversPayload(Overhead))
	assert.True(t, newcomer.CoversAnnouncement())

	ended.Release(Overhead)
	assert.Zero(t, pool.Lent())
	newcomer.Review(0)
	assert.True(t, newcomer.CoversPayload(Overhead))
}
