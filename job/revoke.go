package job

// Revoke breaks the group for messages as well as collectives, so that no member goes on waiting
// for one that has given up. On every member, the sends and receives that are pending and all
// later ones fail with a [BrokenError] that wraps [ErrRevoked]. So does each collective that
// this rank has not completed. [Group.Shrink] and [Group.Subgroup] still work.
//
// Revoke is not a collective, and does not wait. It connects to every member, so that deaths
// cannot keep the news from any, unless the group is known to be revoked or closed already.
func (g *Group) Revoke() {
	if g.stopped() {
		return
	}
	g.revoke(abort{seq: g.coll.completed(), member: g.coll.me, cause: causeRevoked}, allMembers(0, g.coll.size, 0))
}

// A revocation is the first Revoke that a member has heard of.
type revocation struct {
	abort abort
	err   *BrokenError
}

// revoke ends this member's operations and, the first time, tells these others.
func (g *Group) revoke(a abort, others []int) {
	first := g.revoked.CompareAndSwap(nil, &revocation{a, g.newBrokenError(a.member, nil, ErrRevoked)})
	g.coll.recordAbort(a)
	if first {
		g.notify(others, g.noticeOf(noticeAbort, a), nil)
		g.waiters.cancelMessages()
		g.shrinks.passOnNews()
	}
}

// revokedError is nil unless the group has been revoked.
func (g *Group) revokedError() error {
	if revoked := g.revoked.Load(); revoked != nil {
		return revoked.err
	}
	return nil
}
