package provider

import "time"

// HeadSize leaves room for a four-byte length in half a cache line.
const HeadSize = 28

// A Head is the fixed part of a frame. Providers do not look inside it.
type Head [HeadSize]byte

// A Conn carries frames both ways between two endpoints. Until it goes down,
// it delivers each frame that it took, whole and unchanged, in any order.
type Conn interface {
	// Send takes one frame, whose body may be empty. Head and body are the
	// caller's again on return. False means that there is no room and nothing was
	// taken; Writable or Down must follow.
	Send(head *Head, body []byte) bool

	// Flush starts whatever Send has held back on its way. The engine calls it
	// after each batch of frames.
	Flush()

	// Close ends the connection at once, and the other side gets Down. Frames in
	// flight may be lost, unless the medium is lossless. No more events reach the
	// Sink, except CopyDone. The engine closes every Conn once, also after Down.
	Close()
}

// A Sink receives one Conn's events. The heads and bodies passed to it are the
// provider's again when the call returns.
type Sink interface {
	// Up says that a dialled Conn is ready to send.
	Up()

	// Frame delivers a frame.
	Frame(head *Head, body []byte)

	// Writable says that a Conn which refused a frame has room again.
	Writable()

	// Down says that the Conn has ended, after every frame that did arrive.
	Down(err error)

	// Landing asks where the body of a lent frame goes, from offset on. The answer
	// is size-offset bytes long, or nil to discard them. It holds only until the
	// next call on any Sink or the end of this Poll, so ask before every read.
	Landing(head *Head, size, offset int) []byte

	// Landed says that the whole body of a lent frame has been placed.
	Landed(head *Head, size int)

	// CopyDone ends a [Direct.Read] or a [DirectWriter.Write]. Nothing touches its buffer afterwards.
	CopyDone(token uint64, err error)
}

// A Lender is a Conn that can send from the caller's memory without a copy. Its
// frames arrive through [Sink.Landing] and [Sink.Landed].
//
// Lent bodies and their landing places are the program's memory. The engine has just
// touched them, but a mapped file can shrink at any time. A Conn that meets such a
// fault goes down, and the engine fails the operation when it tries the memory again.
type Lender interface {
	// Lend is Send, except that the Conn may go on reading body until Reclaim or
	// Close. Several frames may share a token.
	Lend(head *Head, body []byte, token uint64) bool

	// Reclaim ends the loan of every body with this token. The Conn copies what
	// it has yet to send.
	Reclaim(token uint64)
}

// MaxParts is the most buffers that one lent body comes from, or lands in.
const MaxParts = 64

// A Gatherer is a [Lender] that can make one body of several buffers, as writev does.
type Gatherer interface {
	// LendParts is Lend for the parts in order. None is empty, and the list is the caller's again on return.
	LendParts(head *Head, parts [][]byte, token uint64) bool
}

// A Scatterer is a Sink that can place one lent body in several buffers. Asked only by
// [Sink.Landing], it copies such a body once more.
type Scatterer interface {
	// LandingParts is Landing in up to MaxParts buffers, or none to discard the bytes. The caller
	// may change the list, which holds until the next call on any Sink.
	LandingParts(head *Head, size, offset int) [][]byte
}

// Direct is a Conn that can read the peer's memory.
type Direct interface {
	// Expose lets the peer read buf. False means that it cannot, and the engine
	// sends the bytes in frames instead.
	Expose(buf []byte) (Key, bool)

	// Release forgets a key that the peer has finished with.
	Release(Key)

	// Revoke forgets a key that the peer may be using. No read succeeds with
	// bytes that were written to the buffer after Revoke returned. Reads with other
	// keys may fail too. Close revokes every key.
	Revoke(Key)

	// Read fills dst, which is not empty, from what the peer exposed: from its start
	// or, if the engine has added to the key's Addr, from that much further on.
	// Exactly one CopyDone follows, even after Close. If the read fails, the engine
	// asks for the bytes in frames.
	Read(dst []byte, key Key, token uint64)

	// Recall brings a Read's CopyDone as soon as its buffer is safe, even if the
	// peer is stopped.
	Recall(token uint64)
}

// A DirectWriter is a [Direct] that can also write the peer's memory. Release, Revoke
// and Recall cover its keys and writes too.
type DirectWriter interface {
	Direct

	// ExposeWritable lets the peer write buf, and not read it. No byte lands once
	// Revoke or Close has returned, however late a write comes, and the key never
	// comes to name other memory.
	ExposeWritable(buf []byte) (Key, bool)

	// Write is Read the other way. Success means that the peer's program can see
	// every byte. One that fails or is recalled may yet land, in whole or in part, but
	// only with bytes that src held before CopyDone; the engine has the key revoked.
	Write(src []byte, key Key, token uint64)
}

// A Preparer is a [Direct] whose Expose is slow, as registering memory with a device is. The
// engine exposes a large buffer a part at a time, as the peer asks for each.
type Preparer interface {
	// Prepare returns a Job that does the slow part of exposing buf, or nil if Expose would refuse.
	Prepare(buf []byte) Job

	// Unprepare undoes the latest such Job to be Done, unless Expose has used its work. It may
	// come after [Conn.Close]. A Job's Done also undoes any earlier one.
	Unprepare()
}

// A Sharer is a [Preparer] whose Port is a [Keeper].
type Sharer interface {
	Preparer

	// Readiness says what exposing buf for one transfer would take.
	Readiness(buf []byte) Readiness

	// Lease is Expose for the whole of a readable buffer that is kept. The key may be other Conns' too.
	// It outlasts Release, Revoke and Close, and ends when the buffer is forgotten, if not sooner.
	Lease(buf []byte) (Key, bool)
}

// Readiness is the answer of [Sharer.Readiness].
type Readiness uint8

const (
	// BetterSent means that Expose would refuse, or cost more than sending the bytes in frames.
	BetterSent Readiness = iota
	// NeedsPreparing means that Expose is slow, unless Prepare comes first.
	NeedsPreparing
	// Ready means that Expose is quick.
	Ready
)

// A Keeper is a Port whose devices can keep memory registered from one transfer to the next.
type Keeper interface {
	// Keep offers buf, which is not empty, for leases and for reuse until forget is called. Once forget
	// returns, no key that several transfers shared can read it. That call is serialised too, and may follow Close.
	Keep(buf []byte, reuse Reuse) (forget func())
}

// Reuse says which transfers may use a kept buffer's registration because they lie inside it.
// With none, the buffer's addresses may come to hold other pages while it is kept.
type Reuse uint8

const (
	// ReuseToReceive is for reads that fill it.
	ReuseToReceive Reuse = 1 << iota
	// ReuseToSend is for Expose, whose key may then read all of it.
	ReuseToSend
)

// A Key names exposed memory. Addr counts bytes; otherwise the terms are the provider's.
type Key struct{ Addr, ID uint64 }

// A Prober is a Conn that can tell a silent network from a peer that is only
// slow or stopped. Without it, a peer is lost only once its Conns go down.
type Prober interface {
	// Stuck reports whether data is waiting for the peer's kernel or NIC, none
	// having been acknowledged since the last call. A peer that answers but has no
	// room is not stuck.
	Stuck() bool
}

// A KeepAliver is a [Prober] whose medium can probe an idle Conn with no help from either
// process. That spares an endpoint with thousands of idle peers a wake-up for each.
type KeepAliver interface {
	// KeepAlive has the medium probe the Conn whenever it has been idle for about this long, and
	// reports whether it will. From then on, Stuck is also true while those probes go unanswered.
	// They never end the Conn within two minutes.
	KeepAlive(idle time.Duration) bool
}
