package tcp

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/seal"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

// Sealing lies under the framing: send and recv act as the socket's own calls do, on the
// plain bytes. Each uses only its own direction's state, so a job may make it.

// altered is the errno by which recv says that a record failed its check.
const altered = unix.EBADMSG

var errAltered = fmt.Errorf("%w: %w", provider.ErrAltered, seal.ErrAltered)

// SealSends implements [provider.Sealer].
func (c *conn) SealSends(secret [32]byte) {
	c.sealer = seal.NewWriter(secret, c.output[c.written:])
	c.output, c.written = c.output[:0], 0
}

// SealReceives implements [provider.Sealer].
func (c *conn) SealReceives(secret [32]byte) { c.opener = seal.NewReader(secret) }

// hasSealedOutput reports whether bytes that send has taken have yet to reach the kernel.
func (c *conn) hasSealedOutput() bool { return c.sealer != nil && len(c.sealer.Pending()) > 0 }

// hasSealedInput reports whether recv has bytes of which epoll knows nothing.
func (c *conn) hasSealedInput() bool { return c.opener != nil && c.opener.Ready() }

// send takes as much of a and then lent as it can.
func (c *conn) send(a []byte, lent parts, flags uintptr) (taken int, errno unix.Errno) {
	w := c.sealer
	if w == nil {
		return write(c.fd, a, lent, flags)
	}
	for total := len(a) + lent.size(); ; {
		if len(w.Pending()) == 0 {
			taken += w.Seal(a[min(taken, len(a)):])
			start := len(a) // of the part
			for _, part := range lent {
				if start <= taken && taken < start+len(part) {
					n, sound := sealGuarded(w, part[taken-start:])
					if !sound {
						return taken, unix.EFAULT
					}
					taken += n
				}
				start += len(part)
			}
		}
		more := flags
		if taken < total {
			more = unix.MSG_MORE
		}
		var n int
		n, errno = write(c.fd, w.Pending(), nil, more)
		w.Sent(n)
		if errno != 0 || len(w.Pending()) > 0 || taken == total {
			return taken, errno
		}
	}
}

func write(fd int, a []byte, lent parts, flags uintptr) (int, unix.Errno) {
	if len(lent) == 0 && flags == 0 {
		return sock.Send(fd, a)
	}
	return sock.SendParts(fd, a, lent, flags)
}

func sealGuarded(w *seal.Writer, plain []byte) (n int, sound bool) {
	if memory.Safe(plain) {
		return w.Seal(plain), true
	}
	sound = memory.Try(func() { n = w.Seal(plain) })
	return n, sound
}

// recv fills a and then b with what has arrived. No error and no bytes means the end of the stream.
func (c *conn) recv(a parts, b []byte) (n int, errno unix.Errno) {
	r := c.opener
	switch {
	case r == nil && len(a) == 0:
		return sock.Recv(c.fd, b)
	case r == nil:
		return sock.RecvParts(c.fd, a, b)
	}
	for !r.Ready() {
		n, errno = sock.Recv(c.fd, r.Room())
		r.Filled(n)
		if n == 0 {
			return 0, errno
		}
		if c.trickle.overdue(n, r.Ready()) {
			return 0, altered
		}
	}
	n = 0
	for i := 0; i <= len(a) && r.Ready(); i++ {
		dst := b
		if i < len(a) {
			dst = a[i]
		}
		for len(dst) > 0 && r.Ready() {
			plain, err := r.Next()
			switch {
			case err != nil && n == 0:
				return 0, altered
			case err != nil:
				return n, 0 // it is still Ready, so the next call reports it
			case !memory.Copy(dst, plain):
				return 0, unix.EFAULT
			}
			taken := min(len(dst), len(plain))
			r.Take(taken)
			dst, n = dst[taken:], n+taken
		}
	}
	return n, 0
}

// A trickle notices a record or a handshake frame whose length no longer matches what was sent.
// It would swallow the pings that follow it, for minutes. The rest of a true one comes in
// whole packets.
type trickle struct {
	reads int
	since time.Time
}

// overdue takes the length of each read, and whether that completed anything.
func (t *trickle) overdue(n int, completed bool) bool {
	const shortRead, mostReads, patience = 256, 4, time.Second
	if completed || n >= shortRead {
		t.reads = 0
		return false
	}
	t.reads++
	if t.reads == 1 {
		t.since = time.Now()
	}
	return t.reads > mostReads && time.Since(t.since) > patience
}
