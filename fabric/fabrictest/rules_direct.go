package fabrictest

import (
	"bytes"

	"github.com/weft-fabric/weft/fabric/provider"
)

var directRules = []rule{
	{"direct/read", "Read fills its buffer from the start of what was exposed, and one CopyDone follows.", checkRead},
	{"direct/offset", "Read honours a key whose Addr has been advanced.", checkReadAtOffset},
	{"direct/wake", "A Read finishes while both engines sleep.", checkReadAsleep},
	{"direct/revoke", "No read succeeds with bytes written after Revoke.", checkRevoke},
	{"direct/owner-closes", "Close revokes every key.", checkOwnerCloses},
	{"direct/reader-closes", "CopyDone follows even after Close, and nothing touches the buffer afterwards.", checkReaderCloses},
	{"direct/recall", "Recall brings CopyDone even if the peer is stopped, and nothing touches the buffer afterwards.", checkRecall},
}

const (
	exposedID   = 7
	exposedSize = 4<<20 + 3 // long enough to be read in several steps
)

// An exposure is one end's memory, which the other end may read, or else write.
type exposure struct {
	t             *trial
	owner, reader *end
	buf           []byte
	key           provider.Key
}

func direct(e *end) provider.Direct {
	d, ok := ability[provider.Direct](e.conn)
	if !ok {
		e.station.t.skipf("the Conn is not Direct")
	}
	return d
}

func (t *trial) expose(owner, reader *end) *exposure {
	d := direct(owner)
	// The engine shakes hands before it exposes, which gives time to probe.
	owner.transfer(reader, 8)
	reader.transfer(owner, 8)
	x := &exposure{t: t, owner: owner, reader: reader, buf: payload(exposedID, exposedSize)}
	var ok bool
	if x.key, ok = d.Expose(x.buf); !ok {
		t.skipf("Expose declines")
	}
	return x
}

// awaitDone prepares for the CopyDone of a read into buf, or a write from it.
func (e *end) awaitDone(buf []byte) (r *read, token uint64) {
	if e.reads == nil {
		e.reads = map[uint64]*read{}
	}
	// A token has 64 bits, and none of them is the provider's.
	r, token = &read{dst: buf}, 1<<63|uint64(len(e.reads))
	e.reads[token] = r
	return r, token
}

func (x *exposure) read(size int) (r *read, token uint64) {
	r, token = x.reader.awaitDone(make([]byte, size))
	direct(x.reader).Read(r.dst, x.key, token)
	return r, token
}

// advance lets a read get some way, with the owner's help if it gives any.
func (x *exposure) advance(polls int) {
	for range polls {
		x.reader.station.poll(true)
		x.owner.station.poll(true)
	}
}

// finish awaits a read while only these stations poll. It may have failed, but if
// not, it has the bytes that were exposed.
func (x *exposure) finish(r *read, stations ...*station) {
	x.t.drive("CopyDone", func() bool { return r.done }, stations...)
	if err := compare(r.got, exposedID, len(r.dst)); r.err == nil && err != nil {
		x.t.failf("a read succeeded, but what it read %v", err)
	}
	x.t.linger(x.owner.station, x.reader.station)
	x.t.require(scribbled(r.dst), "the buffer was written after CopyDone")
}

func (x *exposure) readAll(sizes ...int) {
	var reads []*read
	for _, size := range sizes {
		r, _ := x.read(size)
		reads = append(reads, r)
	}
	stations := []*station{x.reader.station, x.owner.station}
	for _, r := range reads {
		x.t.drive("CopyDone", func() bool { return r.done }, stations...)
		x.t.ok(r.err, "reading memory that Expose had accepted")
		x.finish(r, stations...)
	}
}

func checkRead(t *trial) {
	t.eachWay(func(t *trial, from, to *end) {
		x := t.expose(from, to)
		x.readAll(1, 4097, exposedSize, 1<<20+1)
		direct(from).Release(x.key)
		t.ok(compare(x.buf, exposedID, exposedSize), "the exposed buffer")
	})
}

func checkReadAtOffset(t *trial) {
	x := t.expose(t.connection())
	start := x.key.Addr
	for _, part := range []struct{ offset, size int }{{1, 8}, {4099, 2<<20 + 1}, {exposedSize - 1, 1}} {
		x.key.Addr = start + uint64(part.offset)
		r, _ := x.read(part.size)
		t.drive("CopyDone", func() bool { return r.done }, x.reader.station, x.owner.station)
		t.ok(r.err, "reading part of what was exposed")
		t.require(bytes.Equal(r.got, x.buf[part.offset:][:part.size]), "the %d bytes read at %d are wrong", part.size, part.offset)
	}
}

func checkReadAsleep(t *trial) {
	x := t.expose(t.connection())
	t.doze(x.owner.station, x.reader.station)
	x.readAll(exposedSize)
}

// interrupt runs check at several points in a read, each on a new connection.
func (t *trial) interrupt(check func(x *exposure, r *read, token uint64)) {
	t.atSeveralPoints(func(t *trial) *exposure { return t.expose(t.connection()) }, (*exposure).read, check)
}

func (t *trial) atSeveralPoints(expose func(*trial) *exposure, start func(*exposure, int) (*read, uint64), check func(*exposure, *read, uint64)) {
	for _, polls := range []int{0, 1, 3} {
		t.part("", func(t *trial) {
			x := expose(t)
			r, token := start(x, exposedSize)
			x.advance(polls)
			check(x, r, token)
		})
		t.exitIfDecided()
	}
}

func checkRevoke(t *trial) {
	t.interrupt(func(x *exposure, r *read, _ uint64) {
		direct(x.owner).Revoke(x.key)
		scribble(x.buf)
		x.finish(r, x.reader.station, x.owner.station)
		late, _ := x.read(4096)
		x.finish(late, x.reader.station, x.owner.station)

		// What is exposed afterwards can be read as usual.
		x.t.expose(x.owner, x.reader).readAll(4096)
	})
}

func checkOwnerCloses(t *trial) {
	t.interrupt(func(x *exposure, r *read, _ uint64) {
		x.owner.close()
		scribble(x.buf)
		x.finish(r, x.reader.station, x.owner.station)
	})
}

func checkReaderCloses(t *trial) {
	t.interrupt(func(x *exposure, r *read, _ uint64) {
		x.reader.close()
		x.finish(r, x.reader.station)
	})
}

func checkRecall(t *trial) {
	t.interrupt(func(x *exposure, r *read, token uint64) {
		if !r.done {
			direct(x.reader).Recall(token)
		}
		x.finish(r, x.reader.station)
	})
}
