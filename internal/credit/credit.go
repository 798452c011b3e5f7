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

	"github.com/weft-fabric/weft/internal/container/bufpool"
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

// Rebate is how much less than CostOfSmall a message of any length costs.
func Rebate(n int) int { return CostOfSmall(1, n) - Cost(n) }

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

// A Sender is the credit that we have with a peer.
type Sender struct {
	grant Grant
	spent int64
}

// NewSender matches a Receiver whose StartedWithFloor is as given.
func NewSender(floor bool) Sender { return Sender{grant: firstGrant(floor)} }

// CanSend reports whether a message of this cost may go with its bytes.
func (s *Sender) CanSend(cost int) bool { return s.spent+int64(cost) <= s.grant.Payloads }

// Ample reports whether any message may, which is quicker to tell.
func (s *Sender) Ample() bool { return s.spent+Overhead+bufpool.MaxSize <= s.grant.Payloads }

// CanAnnounce reports whether a message may be announced.
func (s *Sender) CanAnnounce() bool { return s.spent+Overhead <= s.grant.Announcements }

// CanNotify reports whether a write may have a notice. That is whole once it has come, so it needs a floor.
func (s *Sender) CanNotify() bool { return s.CanAnnounce() && s.grant.Payloads > 0 }

// Tight reports whether waiting for CanSend could take for ever.
func (s *Sender) Tight() bool { return s.grant.Tight }

// Spend records a message sent.
func (s *Sender) Spend(cost int) { s.spent += int64(cost) }

// Receive records a grant.
func (s *Sender) Receive(g Grant) { s.grant = g }

// A Pool is the budget that an endpoint's peers share.
type Pool struct{ size, lent int64 }

// NewPool makes a budget of size bytes.
func NewPool(size int) *Pool { return &Pool{size: int64(size)} }

// Lent is how much of the pool is held or promised.
func (p *Pool) Lent() int { return int(p.lent) }

// Overdrawn reports whether peers that have ended left so much behind that no
// new peer should be given a floor.
func (p *Pool) Overdrawn() bool { return p.lent > p.size+MaxOverdraft }

// A Receiver is the credit that a peer has with us.
type Receiver struct {
	pool      *Pool
	grant     Grant
	spent     int64
	held      int64 // by messages not yet received
	borrowed  int64 // from the pool
	taken     int64 // from it too; see Take
	window    int64
	grantedAt time.Duration

	startedWithFloor, hasFloor bool

	closed  bool
	remains int64 // what the ended peer itself takes, while its messages keep it
}

// NewReceiver starts a conversation. While the pool is overdrawn, the peer gets no floor:
// its bytes stay with it until they are received, so it can leave none behind.
func NewReceiver(pool *Pool) Receiver {
	floor := !pool.Overdrawn()
	return Receiver{pool: pool, grant: firstGrant(floor), window: Floor, grantedAt: -growWithin, startedWithFloor: floor, hasFloor: floor}
}

// StartedWithFloor is what the sender must be told before it sends.
func (r *Receiver) StartedWithFloor() bool { return r.startedWithFloor }

// CoversPayload reports whether the sender had the credit for a message with its bytes.
func (r *Receiver) CoversPayload(cost int) bool { return r.spent+int64(cost) <= r.grant.Payloads }

// CoversAnnouncement reports whether it had the credit for one without.
func (r *Receiver) CoversAnnouncement() bool { return r.spent+Overhead <= r.grant.Announcements }

// CoversNotice reports whether it had the credit for a write's notice.
func (r *Receiver) CoversNotice() bool { return r.CoversAnnouncement() && r.grant.Payloads > 0 }

// Arrive records a message.
func (r *Receiver) Arrive(cost int) { r.spent += int64(cost) }

// Covers reports whether a message of this cost would leave the receiver short of Low.
func (r *Receiver) Covers(cost int) bool { return r.grant.Payloads-r.spent-int64(cost) >= r.window>>1 }

// Hold records that a message is taking memory.
func (r *Receiver) Hold(cost int) { r.held += int64(cost) }

// Release undoes Hold.
func (r *Receiver) Release(cost int) {
	r.held -= int64(cost)
	if r.closed {
		r.chargeLeftovers()
	}
}

// Take borrows n bytes apart from any grant, while all that are so taken stay within half of
// what the pool would otherwise have free.
func (r *Receiver) Take(n int) bool {
	fits := 2*int64(n)+r.taken <= r.pool.size-r.pool.lent
	if fits {
		r.Return(-n)
	}
	return fits
}

// Return undoes Take.
func (r *Receiver) Return(n int) {
	r.taken -= int64(n)
	r.pool.lent -= int64(n)
}

// Blocked reports whether the sender's messages must wait for receives, because too many have none.
func (r *Receiver) Blocked() bool { return r.grant.Tight && !r.closed }

// Held is the memory that the peer's messages take now.
func (r *Receiver) Held() int { return int(r.held) }

// Close gives up the peer's floor and its unspent credit. The messages that it
// leaves behind count against the pool until they are released, and so do the
// remains of the peer, which they keep alive.
func (r *Receiver) Close(remains int) {
	r.closed, r.remains = true, int64(remains)
	r.chargeLeftovers()
}

func (r *Receiver) chargeLeftovers() {
	if r.held == 0 {
		r.remains = 0
	}
	r.borrow(r.held + r.remains)
}

// Low reports whether the sender is near enough to its limit for a Review.
func (r *Receiver) Low() bool { return r.grant.Payloads-r.spent < r.window/2 && !r.closed }

// Review returns a new grant, if one is worth a frame.
func (r *Receiver) Review(now time.Duration) (Grant, bool) {
	free := max(0, r.pool.size-r.pool.lent+r.borrowed)
	next := r.grant
	r.hasFloor = r.hasFloor || !r.pool.Overdrawn()
	if room := Floor + free/2 - r.held; room >= Floor*3/4 && r.hasFloor {
		if now-r.grantedAt < growWithin {
			r.window *= 2
		}
		// An idle peer never hands its window back, so each gets only a sliver.
		r.window = min(r.window, MaxWindow, Floor+free/16)
		next.Payloads, next.Tight = max(next.Payloads, r.spent+min(room, r.window)), false
		next.Announcements = max(next.Announcements, next.Payloads)
		if next.Payloads < r.grant.Payloads+Floor/4 && !r.grant.Tight {
			return Grant{}, false
		}
	} else {
		next.Tight = true
		if r.grant.Announcements-r.spent < Floor/4 {
			room = min(2*Floor+free*3/4-r.held, Floor/2)
			next.Announcements = max(next.Announcements, r.spent+room)
		}
		if next == r.grant {
			return Grant{}, false
		}
	}
	r.grant, r.grantedAt = next, now
	r.borrow(max(0, r.held+next.Announcements-r.spent-2*Floor))
	return next, true
}

func (r *Receiver) borrow(amount int64) {
	r.pool.lent += amount - r.borrowed
	r.borrowed = amount
}
