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
	wallet  Wallet
	account Account
	held    []int
	now     time.Duration
}

func newPair(pool *Pool) *pair { return &pair{wallet: NewWallet(true), account: NewAccount(pool)} }

// send reports whether the message went, and whether with its bytes.
func (p *pair) send(t *testing.T, size int) (sent, eager bool) {
	cost := Cost(size)
	if eager = p.wallet.CanSend(cost); !eager {
		require.True(t, p.wallet.Tight(), "the sender waits for a grant that is not coming")
		if cost = Overhead; !p.wallet.CanAnnounce() {
			return false, false
		}
	}
	p.wallet.Spend(cost)
	require.True(t, p.account.Arrive(cost))
	p.account.Hold(cost)
	p.held = append(p.held, cost)
	p.review()
	return true, eager
}

func (p *pair) receive() {
	p.account.Release(p.held[0])
	p.held = p.held[1:]
	p.review()
}

func (p *pair) review() {
	if p.now += time.Microsecond; p.account.Low() {
		if grant, ok := p.account.Review(p.now); ok {
			p.wallet.Receive(grant)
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
		total += p.account.Held()
		require.LessOrEqual(t, total, poolSize+peers*2*Floor)
		require.LessOrEqual(t, pool.Lent(), poolSize)
	}
}

func TestAPeerKeepsItsFloorWhenThePoolIsSpent(t *testing.T) {
	pool := NewPool(poolSize)
	departed := NewAccount(pool)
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
	assert.False(t, p.wallet.Tight())
	assert.True(t, p.wallet.CanSend(Cost(64<<10)))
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
		for p.account.Close(0); len(p.held) > 0; {
			p.receive()
		}
	}
	assert.Zero(t, pool.Lent())
}

func TestOverspendingIsNoticed(t *testing.T) {
	account := NewAccount(NewPool(poolSize))
	assert.True(t, account.Arrive(Floor))
	assert.False(t, account.Arrive(Overhead))
}
