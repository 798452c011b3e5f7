// Package provider is what a transport implements to carry Weft's traffic, as
// database/sql/driver is to database/sql.
//
// A provider moves frames between two endpoints. It knows nothing of tags,
// credits, secrets, striping or retries: the engine above it supplies those.
// Three small interfaces are required: [Provider], [Port] and [Conn]. The
// optional ones ([Lender], [Direct], [Prober], [Resolver]) add speed or reach.
// Package fabrictest checks a provider against every rule stated here.
//
// # Concurrency
//
// The engine serialises all calls on a Port and its Conns, so they need no
// lock, and none of them may block. A provider calls its [Host] and its [Sink]s
// only from inside [Port.Poll]; [Host.Wake] is the one exception. From inside
// such a call the engine may use any Conn, but it never closes one or dials.
// Slow work can leave that lock as a [Job].
package provider

import (
	"encoding/hex"
	"errors"
	"log/slog"
	"time"
)

// A Provider is a kind of transport. Its own settings are its own fields.
type Provider interface {
	// Name selects the provider in FI_PROVIDER: up to 32 lower-case letters,
	// digits, hyphens and underscores.
	Name() string

	// Open starts listening for one endpoint. The error tells the user why the
	// provider is unusable here and, where possible, what would mend that.
	Open(Host, Options) (Port, error)
}

// Options describe the endpoint that a Port serves.
type Options struct {
	Node     ID           // equal for endpoints that may share memory
	Endpoint ID           // random, and never used again
	Log      *slog.Logger // never nil

	// Rails, if not empty, names the only network rails to use. Each item is a
	// device name or an IP address; see [Rail.In].
	Rails []string
}

// An ID names a node or an endpoint. It is not a secret.
type ID [16]byte

// String gives the ID in hexadecimal.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// A Host is the engine as a Port sees it.
type Host interface {
	// Accept hands over an incoming Conn, and returns the Sink for its events. No
	// Up follows: a Conn that is not ready yet refuses frames until it is.
	Accept(Conn) Sink

	// RailsChanged says that [Port.Rails] has a new answer.
	RailsChanged()

	// Wake makes a sleeping engine poll. Any goroutine may call it at any time.
	Wake()
}

// A Port is one endpoint's presence on every device of a provider.
type Port interface {
	// Traits never change once the Port is open.
	Traits() Traits

	// Rails lists the local rails that work now. The engine does not modify it.
	Rails() []Rail

	// Dial starts a connection from one of our rails to one of a peer's. Unless
	// it fails at once, Up or Down follows on the sink. The remote rail comes
	// from a user or a peer, so its Addr may hold anything.
	Dial(local, remote Rail, sink Sink) (Conn, error)

	// Poll does a bounded amount of work, reports it to the Host and the Sinks,
	// and says whether there was any. The engine spins on it, so a quick poll
	// should look only where traffic is likely. A thorough one must look
	// everywhere; one comes after every sleep, and several a millisecond while
	// the engine spins.
	Poll(thorough bool) (busy bool)

	// Arm prepares for sleep. It returns false if Poll has work already.
	// Otherwise, from now until the next Poll, any new work must make fd readable
	// or call [Host.Wake]. The fd is the same every time, or -1 for none.
	Arm() (fd int, idle bool)

	// Close frees every goroutine, descriptor and mapping. The engine has closed
	// each Conn by then.
	Close() error
}

// Traits are what the engine needs to know about a medium.
type Traits struct {
	Class Class

	// MaxBody is the largest body that [Conn.Send] takes: at least [MinBody].
	MaxBody int

	// MaxEager is the largest message worth sending before its receive is known.
	// Zero means as large as the engine and MaxBody allow.
	MaxEager int

	// MaxLent is the largest body that [Lender.Lend] takes. Zero means that the
	// Conns do not lend.
	MaxLent int

	// MaxFlows is the most connections for bulk data that may be worth opening on one
	// path, beside the one for frames. Zero means that one connection does as well as many.
	MaxFlows int

	// ResendTime is how long the medium may take to send a lost packet again, if its Conns are not
	// Probers. Traffic leaves a silent connection sooner, but the engine does not close it until then.
	ResendTime time.Duration

	// AnyRoute says that the engine may dial any of a peer's rails from the zero Rail, which leaves
	// the route to the system. It does so when no pair of rails works.
	AnyRoute bool

	// Lossless says that a connection ends only when its peer does, keeps its
	// frames in order, and delivers all that Send took even if the sender closes
	// next, or flushes and dies. The engine then keeps no copies and dials no other path.
	Lossless bool
}

// MinBody is the least that [Traits.MaxBody] may be.
const MinBody = 4096

// A Class ranks media. The lowest class that works carries a peer's traffic,
// and the others stand by.
type Class uint8

// The classes, best first.
const (
	Memory Class = iota
	RDMA
	Socket
)

// ErrGone is wrapped in an error from Dial or to Down as evidence that the remote
// endpoint has ended: its host refused the dial, or closed the connection for
// it. Silence, a reset, a dead link and [Conn.Close] are no such evidence.
var ErrGone = errors.New("the endpoint is gone")

// ErrCorrupt is wrapped in an error to Down when what arrived was not a frame.
var ErrCorrupt = errors.New("corrupt frame")
