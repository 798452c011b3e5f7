package provider

import "fmt"

// A Sealer is a Conn that can encrypt and authenticate its frames, heads too. It must keep them
// in order. The engine calls each method at most once, during the handshake, with a secret that
// serves no other direction or connection. A Conn that leaves the host and is no Sealer carries
// its frames in the clear, unless the user forbids that.
type Sealer interface {
	// SealSends seals every frame that is taken from now on.
	SealSends(secret [32]byte)

	// SealReceives is called from inside [Sink.Frame]. Every later frame must open with the secret
	// that the other side gave to SealSends. No byte of one that does not may reach the Sink or a
	// landing place, and the Conn then goes down with [ErrAltered].
	SealReceives(secret [32]byte)
}

// ErrAltered is wrapped in an error to Down when what arrived failed its check.
var ErrAltered = fmt.Errorf("%w: it was altered on the way", ErrCorrupt)
