//go:build plugins

package backend

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// access starts a read, a write or an atomic. Each completes once it has taken effect at its target.
func (e *endpoint) access(o *op, to *fabric.Peer, t *transfer) {
	key, offset := fabric.NumberedKey(t.key), int64(t.offset)
	if t.flags&fiAtomic != 0 {
		operands, expected := len(t.buffers[0]), lengthOf(t.expected)
		o.results = append(o.results, t.results...)
		e.transmitted(o, atomicsByType[t.datatype](to, key, fabric.Atomic[byte]{
			Op: atomicOps[t.op], Offset: offset, Operands: o.copied[:operands], Expected: o.copied[operands:][:expected], Old: o.copied[operands+expected:],
		}))
		return
	}
	var room [iovLimit]fabric.Segment
	segments := room[:max(len(t.buffers), 1)] // an empty access has its key checked too
	segments[0].Offset = offset
	for i, buf := range t.buffers {
		segments[i] = fabric.Segment{Offset: offset, Buf: buf}
		offset += int64(len(buf))
	}
	switch {
	case t.flags&fiRead != 0:
		e.transmitted(o, to.PostRead(key, segments...))
	case t.flags&fiRemoteData != 0:
		e.transmitted(o, e.notices.PostWriteNotify(to, key, envelopeOf(t.flags, uint64(lengthOf(t.buffers)), t.data), segments...))
	default:
		e.transmitted(o, to.PostWrite(key, segments...))
	}
}

func postAtomic[T memory.Number](to *fabric.Peer, key fabric.Key, a fabric.Atomic[byte]) fabric.Request {
	return fabric.PostAtomic(to, key, fabric.Atomic[T]{
		Op: a.Op, Offset: a.Offset, Operands: numbers[T](a.Operands), Expected: numbers[T](a.Expected), Old: numbers[T](a.Old),
	})
}

// takeNotices reports the writes that have come with data. A notice's tag is its write's length.
func (e *endpoint) takeNotices() {
	anyone := fabric.Match{Ignore: fabric.AnyTag}
	for {
		notice, found := e.notices.Peek(anyone)
		if !found {
			return
		}
		_, _ = e.notices.Recv(context.Background(), anyone, nil) // it is there, and empty
		written := entry{flags: fiRMA | fiRemoteWrite | fiRemoteData, length: int(notice.Tag), data: uint64(uint32(notice.Data))}
		outlet{cq: e.receives.cq}.report(written, true, 0, nil)
	}
}
