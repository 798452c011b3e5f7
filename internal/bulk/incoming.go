package bulk

import (
	"slices"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// MaxRanges bounds the memory that scattered chunks can cost a transfer.
const MaxRanges = 1 << 16

// A Target owns an Incoming. It is called only while no copy or job is under way, and may End the transfer.
type Target interface {
	// Filled says that every byte has come.
	Filled()

	// Stopped follows an Interrupt, a fault, paging in, or a direct copy that failed. Chunks still
	// come if they were wanted; otherwise nothing happens until the Target acts.
	Stopped()
}

// An Incoming is memory that is being filled from the peer's. It can be used again once it has ended.
type Incoming struct {
	// These may be set before it starts.
	Theirs  uint64         // the other side's id, if it has offered the bytes
	Keys    []wire.ConnKey // by which they can be read
	Reverse bool           // copy our memory to theirs instead, which needs keys

	Target Target
	t      *Transfers
	memory *Layout
	id     uint64

	wanted  bool // chunks may come
	pulling bool // direct copies are still to be started
	copying int  // direct copies and jobs under way
	copied  int  // bytes
	arrived ranges
	timed   bool // by the tuner

	overlaps overlaps

	interrupted bool // until it is wanted again
	aborted     bool
	faulted     bool
	failures    int // the peer's, when it began
	failedOn    *failover.Conn
}

// ID is the transfer's name on the wire, or zero if it has not started.
func (x *Incoming) ID() uint64 { return x.id }

// Wanted reports whether chunks have been asked for.
func (x *Incoming) Wanted() bool { return x.wanted }

// Copying reports whether a copy is under way, or still to start.
func (x *Incoming) Copying() bool { return x.pulling || x.copying > 0 }

// Stopping reports whether it has been interrupted, and waits for a copy to stop.
func (x *Incoming) Stopping() bool { return x.interrupted && x.copying > 0 }

// Size is the length of its memory.
func (x *Incoming) Size() int { return x.memory.Size }

// Faulted reports whether the memory could not be written.
func (x *Incoming) Faulted() bool { return x.faulted }

// Aborted reports whether it has faulted, or had Abort.
func (x *Incoming) Aborted() bool { return x.aborted }

// FailedOn is the connection whose direct copy failed first, or nil.
func (x *Incoming) FailedOn() *failover.Conn { return x.failedOn }

// Missing counts the bytes that are yet to come.
func (x *Incoming) Missing() int { return x.memory.Size - max(x.copied, x.arrived.Prefix()) }

// Start fills memory from the peer's: by reading it if there are keys, and otherwise by
// asking for chunks.
func (t *Transfers) Start(x *Incoming, target Target, memory *Layout) {
	t.begin(x, target, memory)
	switch {
	case memory.Size == 0:
		t.filled(x)
	case len(x.Keys) > 0 && !x.tooScattered():
		t.puller.start(x)
	case !t.takeUnasked(x):
		t.Want(x)
	}
}

func (t *Transfers) begin(x *Incoming, target Target, memory *Layout) {
	x.id, x.Target, x.t, x.memory, x.failures = t.incoming.Add(x), target, t, memory, t.failures
}

// Expect fills memory, which is Present, with chunks that the caller will ask for itself.
func (t *Transfers) Expect(x *Incoming, target Target, memory *Layout) {
	t.begin(x, target, memory)
	x.wanted = true
}

// Want asks for the bytes in chunks, unless that has been done. Memory that is not Present is
// paged in instead, and then the Target is Stopped.
func (t *Transfers) Want(x *Incoming) {
	x.interrupted = false
	switch {
	case x.wanted:
	case !x.memory.Present(x.memory.Size, true):
		t.pageIncoming(x)
	default:
		x.wanted = true
		t.stream.Send(wire.Header{Kind: wire.Want, A: x.Theirs, B: x.id}, wire.AppendLength(t.host.Scratch(), x.memory.Size))
		t.task.TickSoon()
	}
}

// Interrupt stops the direct copies and jobs. Stopped follows once the memory is safe from them,
// unless they fill it first.
func (t *Transfers) Interrupt(x *Incoming) {
	x.pulling, x.interrupted = false, true
	if x.copying > 0 {
		t.puller.recall(x)
	} else {
		x.Target.Stopped()
	}
}

// settle tells the Target what it waits for, once no copy is under way.
func (x *Incoming) settle() {
	if x.copying > 0 {
		return
	}
	x.placeDeferred()
	switch {
	case x.Missing() == 0:
		x.t.filled(x)
	case x.interrupted:
		x.Target.Stopped()
	}
}

// Abort is Interrupt, and drops any more chunks too.
func (t *Transfers) Abort(x *Incoming) {
	x.aborted = true
	t.Interrupt(x)
}

// Drop is Abort for a transfer whose offer stands, and may be started again at once.
func (t *Transfers) Drop(x *Incoming) {
	t.unasked.forget(x)
	t.stream.Send(wire.Header{Kind: wire.Pause, A: x.Theirs}, nil)
	t.Abort(x)
}

// Pause ends a transfer whose offer stands, so that it can be started again.
func (t *Transfers) Pause(x *Incoming) {
	if x.wanted {
		t.stream.Send(wire.Header{Kind: wire.Pause, A: x.Theirs}, nil)
	}
	t.End(x)
}

// End forgets a transfer that has no copy under way. Chunks for it go nowhere from now on.
func (t *Transfers) End(x *Incoming) {
	t.incoming.Remove(x.id)
	t.shared.forgetParts()
	t.unasked.forget(x)
	if t.tuner.sampling() && (t.incoming.Len() == 0 || t.tuner.full()) {
		t.tuner.end(t.task.ExactNow())
	}
	x.arrived.Reset()
	*x = Incoming{arrived: x.arrived, overlaps: x.overlaps.emptied(), Keys: x.Keys[:0]}
}

// Tune drops the keys of a transfer that is about to start, if chunks would come sooner
// than a direct read. That is worth asking only where frames are as cheap as memory.
func (t *Transfers) Tune(x *Incoming, size int) {
	x.timed = true
	if len(x.Keys) == 0 || size == 0 || size > maxTuned {
		return
	}
	if !t.tuner.sampling() {
		t.tuner.begin(t.task.ExactNow(), size)
	}
	if t.tuner.method() == pushed {
		x.Keys = x.Keys[:0]
	}
}

func (t *Transfers) filled(x *Incoming) {
	if x.timed && t.tuner.sampling() {
		t.tuner.arrived(x.memory.Size)
	}
	if x.Theirs != 0 {
		t.puller.report()
	}
	x.Target.Filled()
}

func (t *Transfers) named(chunk *wire.Header) *Incoming {
	if chunk.Flags == wire.Unasked {
		return t.unasked.targets[chunk.A]
	}
	x, _ := t.incoming.Get(chunk.A)
	return x
}

// targetOf returns the transfer that a chunk is for, or nil if the chunk is too late:
// from a connection that stalled, for a transfer that has ended.
func (t *Transfers) targetOf(h *wire.Header, size int) (*Incoming, error) {
	x := t.named(h)
	if x == nil || x.aborted || x.Missing() == 0 {
		return nil, nil
	}
	if length := x.memory.Size; !x.wanted || size == 0 || size > min(length, block.MaxSize) || h.B > uint64(length-size) || x.arrived.Len() > MaxRanges {
		return nil, errs.Violation("it sent a chunk that was not asked for")
	}
	return x, nil
}

// Landing returns where a lent chunk goes from offset on, or nothing to discard it.
func (t *Transfers) Landing(c *failover.Conn, h *wire.Header, size, offset, maxParts int) ([][]byte, error) {
	none := t.shared.parts[:0:maxParts]
	if k := t.earlyPlace(c, h, size, offset == 0); k != nil {
		return append(none, k.data.Bytes[offset:]), nil
	}
	x, err := t.targetOf(h, size)
	if x == nil {
		return nil, err
	}
	parts, room := x.memory.appendParts(none, int(h.B)+offset, size-offset)
	if buffer := x.bufferFor(c, int(h.B), size, room == size-offset); buffer != nil {
		return append(none, buffer.Bytes[offset:]), nil
	}
	// Its fault may be what ended a connection. Touching it beside a job could undo that job's copy.
	if offset == 0 && x.failures != t.failures && x.copying == 0 && !all(parts, memory.Writable) {
		t.fault(x)
		return nil, nil
	}
	return parts, nil
}

func all(parts [][]byte, are func([]byte) bool) bool {
	return !slices.ContainsFunc(parts, func(part []byte) bool { return !are(part) })
}

// OnChunk takes in a chunk. Its body is nil if it was lent, and is in place.
func (t *Transfers) OnChunk(c *failover.Conn, h *wire.Header, size int, body []byte) error {
	if !c.Lossless {
		c.AcknowledgeChunk(h)
	}
	if k := t.earlyPlace(c, h, size, body != nil); k != nil {
		copy(k.data.Bytes, body)
		return t.onEarly(k)
	}
	if x := t.named(h); x != nil && body == nil {
		if buffer := x.overlaps.landed(c, int(h.B), size); buffer != nil {
			defer buffer.Free()
			body = buffer.Bytes
		}
	}
	return t.place(h, size, body)
}

func (t *Transfers) place(h *wire.Header, size int, body []byte) error {
	x, err := t.targetOf(h, size)
	if x == nil {
		return err
	}
	if deferred := x.deferIfInUse(int(h.B), body); deferred {
		return nil
	}
	if !x.memory.Scatter(int(h.B), body) {
		t.fault(x)
		return nil
	}
	x.arrived.Add(int(h.B), int(h.B)+size)
	if x.Missing() == 0 {
		x.settle()
	}
	return nil
}

func (t *Transfers) fault(x *Incoming) {
	x.faulted = true
	t.Abort(x)
}
