package verbs

import (
	"slices"
	"time"
)

// A conn sends frames only with credit for a receive buffer. Each has a little of its own, and a device
// lends more to a few that use theirs up. Sends without frames need none, and few are on their way at once.
//
// The buffers cover busySenders at once. With more, a device may find none, and the sender's device retries.
const (
	ownCredit   = 4
	loanSize    = 8
	maxLoans    = 4
	busySenders = 16

	receiveBuffers = busySenders*(ownCredit+2) + maxLoans*loanSize

	// A loan can be recalled for another conn once the device has had this many receives.
	loanTerm = 256

	// A loan that is not returned this long after its recall is written off, since its holder is
	// stopped. If that peer then spends it, its device may have to retry.
	recallTimeout = 250 * time.Millisecond
)

// A notice rides on a send as its immediate data. Its low byte is credit that is granted.
type notice uint32

const (
	returnedShift = 8 // the next byte is credit that is given back

	starved   notice = 1 << 16 // this send took the last credit
	recalling notice = 1 << 17
	returning notice = 1 << 18 // the answer to that
	greeting  notice = 1 << 19 // a conn's first; its low 16 bits are the sender's port in the connection manager
)

type loanState uint8

const (
	noLoan loanState = iota
	lent
	recalled
)

// A ledger is one conn's credit, both ways.
type ledger struct {
	credit   int // ours
	returned int // of that, and not yet told
	untold   notice

	theirs   int // as far as we know
	unposted int // buffers that they have used, and that were yet to be posted again at unpostedAt
	loan     loanState

	unpostedAt uint32 // in the poller's postings
	lentAt     uint64 // in the device's receives
	recalledAt time.Time
}

func newLedger() ledger { return ledger{credit: ownCredit, theirs: ownCredit} }

func (l *ledger) window() int {
	if l.loan == lent {
		return ownCredit + loanSize
	}
	return ownCredit
}

// due reports whether a notice is worth a send of its own. In an exchange of replies, two buffers are owed at most.
func (l *ledger) due() bool { return l.untold != 0 || l.window()-l.theirs >= max(3, l.window()/2) }

// next returns the notice for a send. Credit is returned only behind the last send that has taken some.
func (l *ledger) next(postings uint32, last bool) (n notice) {
	if l.unpostedAt != postings {
		l.unposted = 0
	}
	grant := max(0, l.window()-l.theirs-l.unposted)
	l.theirs += grant
	n = notice(grant)
	if last {
		n |= l.untold | notice(l.returned)<<returnedShift
		l.untold, l.returned = 0, 0
	}
	return n
}

// take applies a notice other than a greeting, which came with frames or without.
func (l *ledger) take(n notice, frames bool, postings uint32) {
	l.credit = min(l.credit+int(uint8(n)), ownCredit+loanSize)
	l.theirs = max(0, l.theirs-int(uint8(n>>returnedShift)))
	if frames {
		if l.unpostedAt != postings {
			l.unposted, l.unpostedAt = 0, postings
		}
		l.theirs, l.unposted = max(0, l.theirs-1), l.unposted+1
	}
	if n&recalling != 0 {
		l.returned = max(0, l.credit-ownCredit)
		l.credit, l.untold = l.credit-l.returned, l.untold|returning
	}
}

// lend gives the conn a loan, or else recalls one for the next time that it asks.
func (d *device) lend(c *conn) {
	d.borrowers = slices.DeleteFunc(d.borrowers, func(other *conn) bool {
		return other.loan == recalled && time.Since(other.recalledAt) > recallTimeout
	})
	if len(d.borrowers) < maxLoans {
		d.borrowers, c.loan, c.lentAt = append(d.borrowers, c), lent, d.receives.count
		return
	}
	for _, other := range d.borrowers {
		if other.loan == lent && d.receives.count-other.lentAt > loanTerm {
			other.loan, other.untold, other.recalledAt = recalled, other.untold|recalling, time.Now()
			d.waiters.Add(other)
			return
		}
	}
}

func (d *device) endLoan(c *conn) {
	d.borrowers, c.loan = slices.DeleteFunc(d.borrowers, func(other *conn) bool { return other == c }), noLoan
}
