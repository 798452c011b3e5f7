// Package rdma is Weft's only use of rdma-core. It loads libibverbs and libefa
// when first asked, so a program that links it starts on machines without them.
//
// It also builds without cgo, without rdma-core's headers and under the tag
// noverbs. [Open] then says what is missing.
//
// Every method may be called from any goroutine, but not alongside or after the
// Close of its receiver. An object must be closed before those it was made from.
package rdma

// A Device is an open adapter with one protection domain.
type Device interface {
	Limits() Limits
	Port(number int) (Port, error)

	// EFA loads libefa, and fails for any other kind of device.
	EFA() (EFA, error)

	// GIDs lists the entries in use, over all ports.
	GIDs() ([]GID, error)

	// PartitionKey reads a port's table, and is false past its end.
	PartitionKey(port, index int) (uint16, bool)

	// TrafficClass is the one that the administrator has given a RoCE port, or zero.
	TrafficClass(port int) uint8

	// EventFD does not block, and is readable while NextEvent has an event.
	EventFD() int

	// NextEvent returns an error wrapping EAGAIN if there is none.
	NextEvent() (Event, error)

	// Register pins buf, which is not empty, until the Region is closed.
	Register(buf []byte, access Access) (Region, error)

	// NewQueue makes a queue for this many completions, with a shared receive
	// queue unless sharedReceives is zero.
	NewQueue(completions, sharedReceives int) (Queue, error)

	// NewHandle may block while the kernel resolves a neighbour.
	NewHandle(Route) (Handle, error)

	Close() error
}

// A Queue is a completion queue, its channel and perhaps a shared receive queue.
type Queue interface {
	// Poll posts receives, to the shared queue or the SRD, and then takes
	// completions, in one call to C. Neither slice is kept.
	Poll(receives []Work, into []Completion) (int, error)

	// Arm makes FD unreadable until the next completion is added. Those that are
	// there already do not count, so poll once more before sleeping.
	Arm() error

	// FD is -1 if the device cannot signal completions. Arm must not be called then.
	FD() int

	// Resize makes room for this many completions. Some devices cannot.
	Resize(completions int) error

	// NewQP makes a queue pair, in the reset state, that completes here.
	NewQP(Shape) (QP, error)

	// NewSRD makes the Queue's only queue pair, ready for use, once [Device.EFA] has
	// succeeded. The Queue must not be polled after the SRD is closed.
	NewSRD(SRDShape) (SRD, error)

	Close() error
}

// A QP is a queue pair.
type QP interface {
	Number() uint32

	// MaxInline is the longest send that may be a [SendInline].
	MaxInline() int

	// Listen makes a datagram queue pair ready. It works in any state, and forgets
	// whatever was posted.
	Listen(port int, partition uint16, qkey uint32) error

	// Connect makes a new reliable queue pair ready. It may block while the kernel
	// resolves a neighbour.
	Connect(Link) error

	// Post starts work in one call to C. After an error, any part of it
	// may have been started.
	Post([]Work) error

	// PostReceives is for a queue pair that does not share its receives.
	PostReceives([]Work) error

	// Fail moves to the error state, in which all work completes as flushed.
	Fail() error

	// Close may discard completions. The device touches no buffer afterwards.
	Close() error
}

// An SRD is EFA's queue pair. It reaches any number of peers, reliably and in no
// order, and a remote error fails only the request that met it.
type SRD interface {
	Number() uint32

	// Post starts all of the work or none, in one call to C. None may be inline.
	Post([]Work) error

	// Close may discard completions. The device touches no buffer afterwards.
	Close() error
}

// A Region is registered memory.
type Region interface {
	// Addr is the device's address for the first byte.
	Addr() uint64
	LocalKey() uint32
	RemoteKey() uint32

	// Close ends all access, even if it reports an error. Call it only once: the
	// value then serves another registration.
	Close() error
}

// A Handle is an address handle: where datagrams go.
type Handle interface {
	// Ref is the value for [Work.Handle].
	Ref() uint64
	Close() error
}

// Access is what a device may do with a Region, besides read it for a send.
type Access uint32

// The values are those of enum ibv_access_flags.
const (
	LocalWrite Access = 1

	// Remote access also gives the Region a random Addr. Devices reuse keys, and this
	// keeps a stale one from reaching whatever was registered next.
	RemoteWrite Access = 2 // needs LocalWrite
	RemoteRead  Access = 4

	// RelaxedOrdering lets the device's writes pass each other on PCIe. A completion still follows
	// them all, so it is safe unless memory is watched for data. A device that lacks it ignores it.
	RelaxedOrdering Access = 1 << 20
)
