package bulk

import (
	"bytes"
	"slices"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/container/block"
)

// A chunk that is sent again can come while the first copy is still arriving, in a job on another
// core. Two writers of one byte are a data race even if they agree, so the later chunk goes to a
// buffer of its own, and is copied into place once no job is running. So does one that
// spans more of the transfer's pieces than its connection can fill.

// overlaps keeps one transfer's chunks apart.
type overlaps struct {
	arriving []arrivingChunk
	deferred []deferredChunk
}

type arrivingChunk struct {
	conn         *failover.Conn
	offset, size int
	buffer       *block.Block // nil if it lands in place
}

type deferredChunk struct {
	offset int
	body   []byte
}

func (o *overlaps) find(c *failover.Conn, offset, size int) int {
	return slices.IndexFunc(o.arriving, func(k arrivingChunk) bool { return k.conn == c && k.offset == offset && k.size == size })
}

// inUse reports whether a chunk is landing in any of these bytes.
func (o *overlaps) inUse(offset, size int) bool {
	return slices.ContainsFunc(o.arriving, func(k arrivingChunk) bool {
		return k.buffer == nil && k.offset < offset+size && offset < k.offset+k.size
	})
}

// bufferFor returns where a lent chunk goes, or nil if it may land in place.
func (x *Incoming) bufferFor(c *failover.Conn, offset, size int, fits bool) *block.Block {
	o := &x.overlaps
	if i := o.find(c, offset, size); i >= 0 {
		return o.arriving[i].buffer
	}
	o.arriving = slices.DeleteFunc(o.arriving, func(k arrivingChunk) bool { return k.conn.Closed() && (x.copying == 0 || k.buffer != nil) })
	k := arrivingChunk{conn: c, offset: offset, size: size}
	if !fits || o.inUse(offset, size) {
		k.buffer = block.Get(size)
	}
	o.arriving = append(o.arriving, k)
	return k.buffer
}

// landed forgets a lent chunk that is whole, and returns its bytes unless they are in place.
func (o *overlaps) landed(c *failover.Conn, offset, size int) (body *block.Block) {
	if i := o.find(c, offset, size); i >= 0 {
		body = o.arriving[i].buffer
		o.arriving = slices.Delete(o.arriving, i, i+1)
	}
	return body
}

// deferIfInUse keeps a chunk whose place a job may be writing, and reports whether it has.
func (x *Incoming) deferIfInUse(offset int, body []byte) bool {
	o := &x.overlaps
	if body == nil || x.copying == 0 || !o.inUse(offset, len(body)) {
		return false
	}
	o.deferred = append(o.deferred, deferredChunk{offset, bytes.Clone(body)})
	return true
}

// placeDeferred follows the end of the last job.
func (x *Incoming) placeDeferred() {
	for _, k := range x.overlaps.deferred {
		switch {
		case x.aborted:
		case x.memory.Scatter(k.offset, k.body):
			x.arrived.Add(k.offset, k.offset+len(k.body))
		default:
			x.faulted, x.aborted, x.interrupted = true, true, true
		}
	}
	x.overlaps.deferred = nil
}

// emptied keeps the list's memory for the next transfer.
func (o *overlaps) emptied() overlaps {
	return overlaps{arriving: slices.Delete(o.arriving, 0, len(o.arriving))}
}
