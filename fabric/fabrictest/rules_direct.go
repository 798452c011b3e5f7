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
	t             *testCase
	owner, reader *testConn
	buf           []byte
	key           provider.Key
}

func direct(e *testConn) provider.Direct {
	if !featuresOf(e.conn).Direct {
		e.port.t.skipf("the Conn is not Direct")
	}
	return e.conn.(provider.Direct)
}

func (t *testCase) expose(owner, reader *testConn) *exposure {
	d := direct(owner)
	// The engine exchanges a handshake before it exposes, so a provider may probe meanwhile.
	owner.transfer(reader, 8)
	reader.transfer(owner, 8)
	x := &exposure{t: t, owner: owner, reader: reader, buf: payload(exposedID, exposedSize)}
	var ok bool
	x.key, ok = d.Expose(x.buf)
	if !ok {
		t.skipf("Expose declines")
	}
	return x
}

// newDirectOp prepares for the CopyDone of a read into buf, or a write from it.
func (e *testConn) newDirectOp(buf []byte) (r *directOp, token uint64) {
	if e.reads == nil {
		e.reads = map[uint64]*directOp{}
	}
	// A token has 64 bits, and none of them is the provider's.
	r, token = &directOp{dst: buf}, 1<<63|uint64(len(e.reads))
	e.reads[token] = r
	return r, token
}

func (x *exposure) read(size int) (r *directOp, token uint64) {
	r, token = x.reader.newDirectOp(make([]byte, size))
	direct(x.reader).Read(r.dst, x.key, token)
	return r, token
}

// advance lets a read get some way, with the owner's help if it gives any.
func (x *exposure) advance(polls int) {
	for range polls {
		x.reader.port.poll(true)
		x.owner.port.poll(true)
	}
}

func (x *exposure) awaitCopy(op *directOp) {
	x.t.drive("CopyDone", func() bool { return op.done }, x.reader.port, x.owner.port)
}

// finish awaits a read while only these ports poll. It may have failed, but if
// not, it has the bytes that were exposed.
func (x *exposure) finish(r *directOp, ports ...*testPort) {
	x.t.drive("CopyDone", func() bool { return r.done }, ports...)
	if err := compare(r.got, exposedID, len(r.dst)); r.err == nil && err != nil {
		x.t.failf("a read succeeded, but what it read %v", err)
	}
	x.t.pollBriefly(x.owner.port, x.reader.port)
	x.t.require(scribbled(r.dst), "the buffer was written after CopyDone")
}

func (x *exposure) readAll(sizes ...int) {
	var reads []*directOp
	for _, size := range sizes {
		r, _ := x.read(size)
		reads = append(reads, r)
	}
	for _, r := range reads {
		x.awaitCopy(r)
		x.t.ok(r.err, "reading memory that Expose had accepted")
		x.finish(r, x.reader.port, x.owner.port)
	}
}

func checkRead(t *testCase) {
	t.eachWay(func(t *testCase, from, to *testConn) {
		x := t.expose(from, to)
		x.readAll(1, 4097, exposedSize, 1<<20+1)
		direct(from).Release(x.key)
		t.ok(compare(x.buf, exposedID, exposedSize), "the exposed buffer")
	})
}

func checkReadAtOffset(t *testCase) {
	x := t.expose(t.connection())
	start := x.key.Addr
	for _, part := range []struct{ offset, size int }{{1, 8}, {4099, 2<<20 + 1}, {exposedSize - 1, 1}} {
		x.key.Addr = start + uint64(part.offset)
		r, _ := x.read(part.size)
		x.awaitCopy(r)
		t.ok(r.err, "reading part of what was exposed")
		t.require(bytes.Equal(r.got, x.buf[part.offset:][:part.size]), "the %d bytes read at %d are wrong", part.size, part.offset)
	}
}

func checkReadAsleep(t *testCase) {
	x := t.expose(t.connection())
	t.awaitIdle(x.owner.port, x.reader.port)
	x.readAll(exposedSize)
}

// interrupt runs check at several points in a read, each on a new connection.
func (t *testCase) interrupt(check func(x *exposure, r *directOp, token uint64)) {
	t.atSeveralPoints(func(t *testCase) *exposure { return t.expose(t.connection()) }, (*exposure).read, check)
}

func (t *testCase) atSeveralPoints(expose func(*testCase) *exposure, start func(*exposure, int) (*directOp, uint64), check func(*exposure, *directOp, uint64)) {
	for _, polls := range []int{0, 1, 3} {
		t.subtest("", func(t *testCase) {
			x := expose(t)
			r, token := start(x, exposedSize)
			x.advance(polls)
			check(x, r, token)
		})
	}
}

func checkRevoke(t *testCase) {
	t.interrupt(func(x *exposure, r *directOp, _ uint64) {
		direct(x.owner).Revoke(x.key)
		scribble(x.buf)
		x.finish(r, x.reader.port, x.owner.port)
		late, _ := x.read(4096)
		x.finish(late, x.reader.port, x.owner.port)

		// What is exposed afterwards can be read as usual.
		x.t.expose(x.owner, x.reader).readAll(4096)
	})
}

func checkOwnerCloses(t *testCase) {
	t.interrupt(func(x *exposure, r *directOp, _ uint64) {
		x.owner.close()
		scribble(x.buf)
		x.finish(r, x.reader.port, x.owner.port)
	})
}

func checkReaderCloses(t *testCase) {
	t.interrupt(func(x *exposure, r *directOp, _ uint64) {
		x.reader.close()
		x.finish(r, x.reader.port)
	})
}

func checkRecall(t *testCase) {
	t.interrupt(func(x *exposure, r *directOp, token uint64) {
		if !r.done {
			direct(x.reader).Recall(token)
		}
		x.finish(r, x.reader.port)
	})
}
