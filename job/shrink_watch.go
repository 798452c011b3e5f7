package job

import (
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// A member needs to watch only its coordinator. But the ranks of a lost host are often the next
// coordinators too, and each would take the peer timeout to be lost in its turn. So for every
// watched member that is silent for silentAfter, two more are watched, until one answers.

const silentAfter = time.Second

type watchState uint8

const (
	notWatched watchState = iota
	watchedUnheard
	watchedAnswering
	watchedGone
)

func (r *shrinkRound) Watch(member int) {
	if r.watches[member] != notWatched {
		return
	}
	r.watches[member] = watchedUnheard
	go r.awaitEnd(member)
	if member < r.group.coll.me {
		go r.awaitAnswer(member)
	}
}

// whileActive runs a step of a background goroutine, unless the round has its outcome.
func (r *shrinkRound) whileActive(step func()) {
	r.group.shrinks.mu.Lock()
	defer r.group.shrinks.mu.Unlock()
	if r.active.Err() == nil {
		step()
	}
}

// awaitEnd waits for a message that is never sent, and so until the member is gone.
func (r *shrinkRound) awaitEnd(member int) {
	g := r.group
	peer, err := g.members.peer(member)
	if err == nil {
		g.announce(member)
		never := fabric.Match{From: peer, Tag: fabric.Tag(g.id.derive("watch"))}
		_, err = g.await(r.active, waiter{request: g.subgroups.space.Background().PostRecv(never, nil), member: member})
	}
	r.whileActive(func() {
		switch {
		case g.stopped():
			r.finish(nil, fabric.ErrClosed)
		case g.members.gone(member) || errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrPeerClosed):
			r.watches[member] = watchedGone
			r.dropMember(member)
			r.afterEvent()
		default:
			r.finish(nil, errors.Join(errors.New("it cannot watch "+g.describe(member)), unwrapOp(err)))
		}
	})
}

func (r *shrinkRound) awaitAnswer(member int) {
	peer, err := r.group.members.peer(member)
	if err != nil {
		return // awaitEnd reports it
	}
	silence := time.AfterFunc(silentAfter, func() { r.whileActive(r.watchTwoMore) })
	err = r.group.process.notices.ping(r.active, peer)
	silence.Stop()
	r.whileActive(func() {
		if err == nil && r.watches[member] == watchedUnheard {
			r.watches[member] = watchedAnswering
		}
	})
}

func (r *shrinkRound) watchTwoMore() {
	var unwatched []int
	for member := range r.group.coll.me {
		switch r.watches[member] {
		case watchedAnswering:
			return
		case notWatched:
			unwatched = append(unwatched, member)
		}
	}
	unwatched = slices.DeleteFunc(unwatched, r.group.members.gone)
	for _, member := range unwatched[:min(len(unwatched), 2)] {
		r.Watch(member)
	}
}
