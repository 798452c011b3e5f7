package fabrictest

import (
	"bytes"

	"github.com/weft-fabric/weft/fabric/provider"
)

var directRules = []rule{
	{"direct/read", "Read fills its buffer from the start of what was exposed, and one CopyDone follows.", eachWay(checkRead)},
	{"direct/offset", "Read honours a key whose Addr has been advanced.", checkReadAtOffset},
	{"direct/wake", "A Read finishes while both engines sleep.", checkReadAsleep},
	{"direct/revoke", "No read succeeds with bytes written after Revoke.", duringRead(checkRevoke)},
	{"direct/owner-closes", "Close revokes every key.", duringRead(checkOwnerCloses)},
	{"direct/reader-closes", "CopyDone follows even after Close, and nothing touches the buffer afterwards.", duringRead(checkReaderCloses)},
	{"direct/recall", "Recall brings CopyDone even if the peer is stopped, and nothing touches the buffer afterwards.", duringRead(checkRecall)},
}

const (
	exposedID   = 7
	exposedSize = 4<<20 + 3 // long enough to be read in several steps
)

// An exposure is one end's memory, which the other end may read, or else write.
type exposure struct {
	t           *testCase
	owner, user *conn
	buf         []byte // the memory itself, if the owner is in this process
	key         provider.Key
}

var (
	connExpose = remote(func(h sinkHandle) (buf []byte, key provider.Key, ok bool) {
		s := h.local()
		s.exposed = payload(exposedID, exposedSize)
		key, ok = s.conn.(provider.Direct).Expose(s.exposed)
		return s.exposed, key, ok
	})
	connRelease = remote(func(h sinkHandle, key provider.Key) {
		h.local().conn.(provider.Direct).Release(key)
		h.t.ok(compare(h.local().exposed, exposedID, exposedSize), "the exposed buffer")
		scribble(h.local().exposed)
	})
	connRead = remote(func(h sinkHandle, key provider.Key, size int) (token uint64) {
		buf := make([]byte, size)
		token = h.local().expectCopy(buf)
		h.local().conn.(provider.Direct).Read(buf, key, token)
		return token
	})
	// recallCopy does nothing if CopyDone has come.
	recallCopy = remote(func(h sinkHandle, token uint64) {
		if s := h.local(); !s.copies[token].done {
			s.conn.(provider.Direct).Recall(token)
		}
	})
	copyIsDone      = remote(func(h sinkHandle, token uint64) bool { return h.local().copies[token].done })
	copyIsUntouched = remote(func(h sinkHandle, token uint64) bool { return scribbled(h.local().copies[token].buf) })
	copyOutcome     = remote(func(h sinkHandle, token uint64) ([]byte, error) {
		c := h.local().copies[token]
		return c.got, c.err
	})
)

func (t *testCase) expose(owner, user *conn) *exposure {
	if !owner.state().Direct || !user.state().Direct {
		t.skipf("the Conn is not Direct")
	}
	// The engine exchanges a handshake before it exposes, so a provider may probe meanwhile.
	owner.transfer(user, 8)
	user.transfer(owner, 8)
	buf, key, ok := connExpose(owner.sinkHandle)
	if !ok {
		t.skipf("Expose declines")
	}
	return &exposure{t, owner, user, buf, key}
}

func (t *testCase) readable() *exposure { return t.expose(t.connection()) }

func (x *exposure) read(size int) (token uint64) { return connRead(x.user.sinkHandle, x.key, size) }

// revoke needs the owner to be in this process.
func (x *exposure) revoke() { x.owner.local().conn.(provider.Direct).Revoke(x.key) }

// awaitCopy returns the outcome of a read or a write, while only these ports poll.
func (x *exposure) awaitCopy(token uint64, ports ...*port) (got []byte, err error) {
	x.t.drive("CopyDone", func() bool { return copyIsDone(x.user.sinkHandle, token) }, ports...)
	return copyOutcome(x.user.sinkHandle, token)
}

// finish is awaitCopy for a read. That may have failed, but if not, it has the bytes that were exposed.
func (x *exposure) finish(token uint64, ports ...*port) {
	got, err := x.awaitCopy(token, ports...)
	if err == nil {
		x.t.ok(compare(got, exposedID, len(got)), "a read succeeded, but what it read")
	}
	x.t.pollBriefly(x.owner.port, x.user.port)
	x.t.require(copyIsUntouched(x.user.sinkHandle, token), "the buffer was written after its operation had ended")
}

func (x *exposure) readAll(sizes ...int) {
	var tokens []uint64
	for _, size := range sizes {
		tokens = append(tokens, x.read(size))
	}
	for _, token := range tokens {
		_, err := x.awaitCopy(token, x.user.port, x.owner.port)
		x.t.ok(err, "reading memory that Expose had accepted")
		x.finish(token, x.user.port, x.owner.port)
	}
}

func checkRead(t *testCase, from, to *conn) {
	x := t.expose(from, to)
	x.readAll(1, 4097, exposedSize, 1<<20+1)
	connRelease(from.sinkHandle, x.key)
}

func checkReadAtOffset(t *testCase) {
	x := t.readable()
	start := x.key.Addr
	for _, part := range []struct{ offset, size int }{{1, 8}, {4099, 2<<20 + 1}, {exposedSize - 1, 1}} {
		x.key.Addr = start + uint64(part.offset)
		got, err := x.awaitCopy(x.read(part.size), x.user.port, x.owner.port)
		t.ok(err, "reading part of what was exposed")
		t.require(bytes.Equal(got, x.buf[part.offset:][:part.size]), "the %d bytes read at %d are wrong", part.size, part.offset)
	}
}

func checkReadAsleep(t *testCase) {
	x := t.readable()
	t.awaitIdle(x.owner.port, x.user.port)
	x.readAll(exposedSize)
}

func checkRevoke(t *testCase, x *exposure, token uint64) {
	x.revoke()
	scribble(x.buf)
	x.finish(token, x.user.port, x.owner.port)
	x.finish(x.read(4096), x.user.port, x.owner.port)

	// What is exposed afterwards can be read as usual.
	t.expose(x.owner, x.user).readAll(4096)
}

func checkOwnerCloses(_ *testCase, x *exposure, token uint64) {
	x.owner.close()
	scribble(x.buf)
	x.finish(token, x.user.port, x.owner.port)
}

func checkReaderCloses(_ *testCase, x *exposure, token uint64) {
	x.user.close()
	x.finish(token, x.user.port)
}

func checkRecall(_ *testCase, x *exposure, token uint64) {
	recallCopy(x.user.sinkHandle, token)
	x.finish(token, x.user.port)
}
