package handshake

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/errs"
)

// A Session numbers each side of one conversation, so that a reconnection is never
// mistaken for a fresh start. Theirs is zero until a handshake tells it.
type Session struct{ Ours, Theirs uint64 }

// CheckWelcome says why an acceptor's intro is not of this conversation, or is nil.
func (s Session) CheckWelcome(acceptor Intro) error {
	switch {
	case s.Theirs > acceptor.Session:
		return errs.ErrRetry
	case s.SupersededBy(acceptor):
		return errs.ErrSessionEnded
	}
	return nil
}

// IsStale reports whether a dialler asks for a conversation that has ended. The zero
// Session stands for none.
func (s Session) IsStale(dialler Intro) bool {
	return dialler.Yours != 0 && dialler.Yours != s.Ours || dialler.Session < s.Theirs
}

// SupersededBy reports whether the other side has started afresh.
func (s Session) SupersededBy(theirs Intro) bool { return s.Theirs != 0 && theirs.Session > s.Theirs }

// maxEnded is as many conversations as can have a connection in its handshake.
const maxEnded = 4096

// Ended remembers the latest conversations that were established and are over. A dialler
// that has not heard our number yet can send its proof on a slow rail, and finish on another
// before that arrives. The zero value is empty.
type Ended struct {
	theirs map[provider.ID]uint64
	order  fifo.Queue[endedSession]
}

type endedSession struct {
	peer   provider.ID
	theirs uint64
}

// Add records a conversation.
func (e *Ended) Add(peer provider.ID, s Session) {
	if e.theirs == nil {
		e.theirs = make(map[provider.ID]uint64)
	}
	if e.order.Len() == maxEnded {
		oldest := e.order.Pop()
		if e.theirs[oldest.peer] == oldest.theirs {
			delete(e.theirs, oldest.peer)
		}
	}
	e.theirs[peer] = s.Theirs
	e.order.Push(endedSession{peer, s.Theirs})
}

// Includes reports whether a dialler's proof is of such a conversation.
func (e *Ended) Includes(dialler Intro) bool { return dialler.Session <= e.theirs[dialler.Addr.ID] }
