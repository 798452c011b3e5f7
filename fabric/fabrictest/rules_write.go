package fabrictest

import (
	"bytes"

	"github.com/weft-fabric/weft/fabric/provider"
)

// The owner is the near end in these rules, so that they can watch its memory.
var writeRules = []rule{
	{"write/lands", "Write places exactly its bytes, at any offset, before CopyDone.", checkWriteLands},
	{"write/keys", "A key for reading cannot write, and one for writing cannot read.", checkWriteKeys},
	{"write/revoke", "No byte lands after Revoke, and the key names no other memory.", checkWriteRevoke},
	{"write/owner-closes", "No byte lands after the owner's Close.", checkWriteOwnerCloses},
	{"write/recall", "Recall or Close brings CopyDone without the peer, and nothing lands that the source held later.", checkWriteRecall},
}

// A writer is the one method of DirectWriter that a remoteConn has too.
type writer interface {
	Write(src []byte, key provider.Key, token uint64)
}

// exposeWritable opens zeroed memory to the other end, if the provider can.
func (t *testCase) exposeWritable(owner, user *testConn) (x *exposure, ok bool) {
	w, ok := owner.conn.(provider.DirectWriter)
	if !ok {
		return nil, false
	}
	owner.transfer(user, 8)
	user.transfer(owner, 8)
	x = &exposure{t: t, owner: owner, reader: user, buf: make([]byte, exposedSize)}
	x.key, ok = w.ExposeWritable(x.buf)
	return x, ok
}

func (t *testCase) writable() *exposure {
	x, ok := t.exposeWritable(t.connection())
	if !ok {
		t.skipf("the Conn does not write directly")
	}
	return x
}

func (t *testCase) writesDirectly() (can bool) {
	t.subtest("", func(t *testCase) { _, can = t.exposeWritable(t.connection()) })
	return can
}

func (x *exposure) write(size int) (w *directOp, token uint64) { return x.writeAt(0, size) }

// writeAt starts to put the exposed payload's own bytes at an offset.
func (x *exposure) writeAt(offset, size int) (w *directOp, token uint64) {
	w, token = x.reader.newDirectOp(payload(exposedID, offset+size)[offset:])
	x.reader.conn.(writer).Write(w.dst, provider.Key{Addr: x.key.Addr + uint64(offset), ID: x.key.ID}, token)
	return w, token
}

// settle awaits CopyDone, and then gives a late byte the chance to land.
func (x *exposure) settle(w *directOp) {
	x.awaitCopy(w)
	x.t.pollBriefly(x.reader.port, x.owner.port)
}

func checkWriteLands(t *testCase) {
	x, want := t.writable(), make([]byte, exposedSize)
	for _, part := range []struct{ offset, size int }{{1, 8}, {exposedSize - 1, 1}, {4099, 4097}, {1<<20 + 1, 2<<20 + 1}, {0, exposedSize}} {
		w, _ := x.writeAt(part.offset, part.size)
		x.awaitCopy(w)
		t.ok(w.err, "writing memory that ExposeWritable had accepted")
		copy(want[part.offset:], noiseFor(exposedID, exposedSize)[part.offset:][:part.size])
		t.require(bytes.Equal(x.buf, want), "after a write of %d bytes at %d, byte %d is wrong", part.size, part.offset, commonPrefix(x.buf, want))
	}
	direct(x.owner).Release(x.key)
}

func checkWriteKeys(t *testCase) {
	t.subtest("reading", func(t *testCase) {
		x := t.writable()
		r, _ := x.read(4096)
		x.settle(r)
		t.require(r.err != nil, "a key for writing could read")
	})
	x := t.expose(t.connection())
	w, _ := x.write(4096)
	x.settle(w)
	t.require(w.err != nil, "a key for reading could write")
}

// interruptWrite runs check at several points in a write, each on a new connection.
func (t *testCase) interruptWrite(check func(x *exposure, w *directOp, token uint64)) {
	t.atSeveralPoints((*testCase).writable, (*exposure).write, check)
}

func checkWriteRevoke(t *testCase) {
	t.interruptWrite(func(x *exposure, w *directOp, _ uint64) {
		direct(x.owner).Revoke(x.key)
		scribble(x.buf)
		x.settle(w)
		next, ok := x.t.exposeWritable(x.owner, x.reader)
		t.require(ok, "ExposeWritable declines after a Revoke")
		late, _ := x.write(4096)
		x.settle(late)
		t.require(scribbled(x.buf), "a write landed after Revoke")
		t.require(late.err != nil && bytes.Equal(next.buf[:4096], zeros[:]), "a revoked key could write")
	})
}

func checkWriteOwnerCloses(t *testCase) {
	t.interruptWrite(func(x *exposure, w *directOp, _ uint64) {
		x.owner.close()
		scribble(x.buf)
		x.settle(w)
		t.require(scribbled(x.buf), "a write landed after Close")
	})
}

func checkWriteRecall(t *testCase) {
	for _, closes := range []bool{false, true} {
		t.interruptWrite(func(x *exposure, w *directOp, token uint64) {
			if closes {
				x.reader.close()
			} else if !w.done {
				direct(x.reader).Recall(token)
			}
			x.t.drive("CopyDone", func() bool { return w.done }, x.reader.port)
			x.settle(w) // with the source scribbled on by now
			direct(x.owner).Revoke(x.key)
			t.require(isMixOf(x.buf, noiseFor(exposedID, exposedSize), make([]byte, exposedSize)), "the source was read after CopyDone")
		})
	}
}
