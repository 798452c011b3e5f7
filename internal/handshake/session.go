package handshake

import "github.com/weft-fabric/weft/internal/errs"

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

// Outlives reports whether a dialler asks for a conversation that has ended. The zero
// Session stands for none.
func (s Session) Outlives(dialler Intro) bool {
	return dialler.Yours != 0 && dialler.Yours != s.Ours || dialler.Session < s.Theirs
}

// SupersededBy reports whether the other side has started afresh.
func (s Session) SupersededBy(theirs Intro) bool { return s.Theirs != 0 && theirs.Session > s.Theirs }
