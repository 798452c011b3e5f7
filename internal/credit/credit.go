// Package credit bounds the memory that unmatched messages take, by making each
// sender spend what its receiver has granted.
//
// Every peer has a floor of its own, and may borrow a part of whatever is left
// of a shared pool, so that a flood from one never starves another. When there
// is no more room for payloads, a peer may still announce messages, which lets an
// awaited one overtake the flood. After that it waits.
//
// All amounts are bytes, counted from the start of the conversation.
package credit

import (
	"time"

	"github.com/weft-fabric/weft/internal/bufpool"
)

const (
	// Overhead is what any waiting message costs, and all that an announcement does.
	Overhead = 512

	// Floor is each peer's own room for payloads, and its first grant. It has as
	// much again for announcements.
	Floor = 256 << 10

	// MaxWindow is the most credit that a sender ever has in hand.
	MaxWindow = 4 << 20

	// MaxOverdraft is how far the messages of ended peers may take the pool past its
	// size before new peers go without a floor.
	MaxOverdraft = 32 << 20

	// A window doubles if half of it is used within this long.
	growWithin = 100 * time.Millisecond
)

// Cost is the price of a message that travels with its n bytes.
func Cost(n int) int {
	if n <= Small {
		return CostOfSmall(1, n)
	}
	return Overhead + bufpool.Footprint(n)
}

// Small is the length up to which a price is linear, and so quick to add up.
const Small = 512

// CostOfSmall is the price of so many small messages, with so many bytes among them.
func CostOfSmall(count, bytes int) int { return count*Overhead + 2*bytes }

// A Grant is how far a sender may go.
type Grant struct {
	Payloads      int64 // the limit for messages that carry their bytes
	Announcements int64 // the limit for those that do not; never the lower
	Tight         bool  // Payloads will not rise until messages are received
}

// firstGrant is what a conversation starts with. Without a floor it allows only announcements.
func firstGrant(floor bool) Grant {
	if floor {
		return Grant{Payloads: Floor, Announcements: Floor}
	}
	return Grant{Announcements: Floor, Tight: true}
}

// A Wallet is the sender's side.
type Wallet struct {
	grant Grant
	spent int64
}

// NewWallet matches an Account whose StartedWithFloor is as given.
func NewWallet(floor bool) Wallet { return Wallet{grant: firstGrant(floor)} }

// CanSend reports whether a message of this cost may go with its bytes.
func (w *Wallet) CanSend(cost int) bool { return w.spent+int64(cost) <= w.grant.Payloads }

// Ample reports whether any message may, which is quicker to tell.
func (w *Wallet) Ample() bool { return w.spent+Overhead+bufpool.MaxSize <= w.grant.Payloads }

// CanAnnounce reports whether a message may be announced.
func (w *Wallet) CanAnnounce() bool { return w.spent+Overhead <= w.grant.Announcements }

// Tight reports whether waiting for CanSend could take for ever.
func (w *Wallet) Tight() bool { return w.grant.Tight }

// Spend records a message sent.
func (w *Wallet) Spend(cost int) { w.spent += int64(cost) }

// Receive records a grant.
func (w *Wallet) Receive(g Grant) { w.grant = g }

// A Pool is the budget that an endpoint's peers share.
type Pool struct{ size, lent int64 }

// NewPool makes a budget of size bytes.
func NewPool(size int) *Pool { return &Pool{size: int64(size)} }

// Lent is how much of the pool is held or promised.
func (p *Pool) Lent() int { return int(p.lent) }

// Overdrawn reports whether peers that have ended left so much behind that no
// new peer should be given a floor.
func (p *Pool) Overdrawn() bool { return p.lent > p.size+MaxOverdraft }

// An Account is the receiver's side.
type Account struct {
	pool      *Pool
	grant     Grant
	spent     int64
	held      int64 // by messages not yet received
	borrowed  int64 // from the pool
	window    int64
	grantedAt time.Duration

	startedWithFloor, hasFloor bool

	closed  bool
	remains int64 // what the ended peer itself takes, while its messages keep it
}

// NewAccount starts a conversation. While the pool is overdrawn, the peer gets no floor:
// its bytes stay with it until they are received, so it can leave none behind.
func NewAccount(pool *Pool) Account {
	floor := !pool.Overdrawn()
	return Account{pool: pool, grant: firstGrant(floor), window: Floor, grantedAt: -growWithin, startedWithFloor: floor, hasFloor: floor}
}

// StartedWithFloor is what the sender must be told before it sends.
func (a *Account) StartedWithFloor() bool { return a.startedWithFloor }

// Arrive records a message, and reports whether the sender had the credit.
func (a *Account) Arrive(cost int) bool {
	a.spent += int64(cost)
	return a.spent <= a.grant.Announcements
}

// Covers reports whether a message of this cost would leave the account short of Low.
func (a *Account) Covers(cost int) bool { return a.grant.Payloads-a.spent-int64(cost) >= a.window>>1 }

// Hold records that a message is taking memory.
func (a *Account) Hold(cost int) { a.held += int64(cost) }

// Release undoes Hold.
func (a *Account) Release(cost int) {
	a.held -= int64(cost)
	if a.closed {
		a.chargeLeftovers()
	}
}

// Held is the memory that the peer's messages take now.
func (a *Account) Held() int { return int(a.held) }

// Close gives up the peer's floor and its unspent credit. The messages that it
// leaves behind count against the pool until they are released, and so do the
// remains of the peer, which they keep alive.
func (a *Account) Close(remains int) {
	a.closed, a.remains = true, int64(remains)
	a.chargeLeftovers()
}

func (a *Account) chargeLeftovers() {
	if a.held == 0 {
		a.remains = 0
	}
	a.borrow(a.held + a.remains)
}

// Low reports whether the sender is near enough to its limit for a Review.
func (a *Account) Low() bool { return a.grant.Payloads-a.spent < a.window/2 && !a.closed }

// Review returns a new grant, if one is worth a frame.
func (a *Account) Review(now time.Duration) (Grant, bool) {
	free := max(0, a.pool.size-a.pool.lent+a.borrowed)
	next := a.grant
	a.hasFloor = a.hasFloor || !a.pool.Overdrawn()
	if room := Floor + free/2 - a.held; room >= Floor*3/4 && a.hasFloor {
		if now-a.grantedAt < growWithin {
			a.window *= 2
		}
		// An idle peer never hands its window back, so each gets only a sliver.
		a.window = min(a.window, MaxWindow, Floor+free/16)
		next.Payloads, next.Tight = max(next.Payloads, a.spent+min(room, a.window)), false
		next.Announcements = max(next.Announcements, next.Payloads)
		if next.Payloads < a.grant.Payloads+Floor/4 && !a.grant.Tight {
			return Grant{}, false
		}
	} else {
		next.Tight = true
		if a.grant.Announcements-a.spent < Floor/4 {
			room = min(2*Floor+free*3/4-a.held, Floor/2)
			next.Announcements = max(next.Announcements, a.spent+room)
		}
		if next == a.grant {
			return Grant{}, false
		}
	}
	a.grant, a.grantedAt = next, now
	a.borrow(max(0, a.held+next.Announcements-a.spent-2*Floor))
	return next, true
}

func (a *Account) borrow(amount int64) {
	a.pool.lent += amount - a.borrowed
	a.borrowed = amount
}
