package fabrictest

import (
	"bytes"

	"github.com/weft-fabric/weft/fabric/provider"
)

// The owner is the near end in these rules, so that they can watch its memory.
var writeRules = []rule{
	{"write/lands", "Write places exactly its bytes, at any offset, before CopyDone.", checkWriteLands},
	{"write/keys", "A key for reading cannot write, and one for writing cannot read.", checkWriteKeys},
	{"write/revoke", "No byte lands after Revoke, and the key names no other memory.", duringWrite(checkWriteRevoke)},
	{"write/owner-closes", "No byte lands after the owner's Close.", duringWrite(checkWriteOwnerCloses)},
	{"write/recall", "Recall or Close brings CopyDone without the peer, and nothing lands that the source held later.", checkWriteRecall},
}

// exposeWritable opens zeroed memory to the other end, if the provider can.
func (t *testCase) exposeWritable(owner, user *conn) (x *exposure, ok bool) {
	w, ok := owner.local().conn.(provider.DirectWriter)
	if !ok {
		return nil, false
	}
	owner.transfer(user, 8)
	user.transfer(owner, 8)
	x = &exposure{t: t, owner: owner, user: user, buf: make([]byte, exposedSize)}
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

// connWrite starts to put the exposed payload's own bytes at an offset.
var connWrite = remote(func(h sinkHandle, key provider.Key, offset, size int) (token uint64) {
	buf := payload(exposedID, offset+size)[offset:]
	token = h.local().expectCopy(buf)
	key.Addr += uint64(offset)
	h.local().conn.(provider.DirectWriter).Write(buf, key, token)
	return token
})

func (x *exposure) write(size int) (token uint64) {
	return connWrite(x.user.sinkHandle, x.key, 0, size)
}

// settle awaits CopyDone, and then gives a late byte the chance to land.
func (x *exposure) settle(token uint64) (succeeded bool) {
	_, err := x.awaitCopy(token, x.user.port, x.owner.port)
	x.t.pollBriefly(x.user.port, x.owner.port)
	return err == nil
}

func checkWriteLands(t *testCase) {
	x, want := t.writable(), make([]byte, exposedSize)
	for _, part := range []struct{ offset, size int }{{1, 8}, {exposedSize - 1, 1}, {4099, 4097}, {1<<20 + 1, 2<<20 + 1}, {0, exposedSize}} {
		t.ok(errOf(x.awaitCopy(connWrite(x.user.sinkHandle, x.key, part.offset, part.size), x.user.port, x.owner.port)), "writing memory that ExposeWritable had accepted")
		copy(want[part.offset:], noiseFor(exposedID, exposedSize)[part.offset:][:part.size])
		t.require(bytes.Equal(x.buf, want), "after a write of %d bytes at %d, byte %d is wrong", part.size, part.offset, commonPrefix(x.buf, want))
	}
	x.owner.local().conn.(provider.Direct).Release(x.key)
}

func checkWriteKeys(t *testCase) {
	t.subtest("reading", func(t *testCase) {
		x := t.writable()
		succeeded := x.settle(x.read(4096))
		t.require(!succeeded, "a key for writing could read")
	})
	x := t.readable()
	succeeded := x.settle(x.write(4096))
	t.require(!succeeded, "a key for reading could write")
}

func checkWriteRevoke(t *testCase, x *exposure, token uint64) {
	x.revoke()
	scribble(x.buf)
	x.settle(token)
	next, ok := t.exposeWritable(x.owner, x.user)
	t.require(ok, "ExposeWritable declines after a Revoke")
	succeeded := x.settle(x.write(4096))
	t.require(scribbled(x.buf), "a write landed after Revoke")
	t.require(!succeeded && bytes.Equal(next.buf[:4096], zeros[:]), "a revoked key could write")
}

func checkWriteOwnerCloses(t *testCase, x *exposure, token uint64) {
	x.owner.close()
	scribble(x.buf)
	x.settle(token)
	t.require(scribbled(x.buf), "a write landed after Close")
}

func checkWriteRecall(t *testCase) {
	for _, closes := range []bool{false, true} {
		duringWrite(func(t *testCase, x *exposure, token uint64) {
			if closes {
				x.user.close()
			} else {
				recallCopy(x.user.sinkHandle, token)
			}
			_, _ = x.awaitCopy(token, x.user.port) // either outcome will do
			x.settle(token)                        // with the source scribbled on by now
			x.revoke()
			t.require(isMixOf(x.buf, noiseFor(exposedID, exposedSize), make([]byte, exposedSize)), "the source was read after CopyDone")
		})(t)
	}
}
