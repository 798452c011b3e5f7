package handshake

import (
	"cmp"
	"errors"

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
	latest map[provider.ID]endedSession
	order  fifo.Queue[endedSession]
}

type endedSession struct {
	peer   provider.ID
	theirs uint64
	why    Refusal
}

// Add records a conversation, and the cause of its end.
func (e *Ended) Add(peer provider.ID, s Session, cause error) {
	if e.latest == nil {
		e.latest = make(map[provider.ID]endedSession)
	}
	if e.order.Len() == maxEnded {
		oldest := e.order.Pop()
		if e.latest[oldest.peer] == oldest {
			delete(e.latest, oldest.peer)
		}
	}
	ended := endedSession{peer, s.Theirs, SessionEnded}
	if errors.Is(cause, errs.ErrOnlySmallFrames) {
		ended.why = SessionStalled // the frame that said so may not have arrived
	}
	e.latest[peer] = ended
	e.order.Push(ended)
}

// Refusal is Admitted unless a dialler's proof is of such a conversation.
func (e *Ended) Refusal(dialler Intro) Refusal {
	if ended := e.latest[dialler.Addr.ID]; dialler.Session <= ended.theirs {
		return cmp.Or(ended.why, SessionEnded)
	}
	return Admitted
}
