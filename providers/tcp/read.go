package tcp

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/seal"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

// A read that finishes or follows a lent body takes only this much more. What follows is
// likely another, and is better read straight into its own buffer.
const afterLent = 512

var errHungUp = fmt.Errorf("%w: it hung up", provider.ErrGone)

// A reader holds a frame that has only partly arrived.
type reader struct {
	prefix     [prefixSize]byte
	prefixLen  int
	size, have int       // of the body
	isLent     bool      // this frame is, or between frames the last was
	landing    bool      // it is within a lent body, so only epoll says when to read
	reading    bool      // in a job
	offloaded  bool      // a job has read this frame, or between frames the last
	body       []byte    // unless it is lent
	place      [1][]byte // for destination

	frames  int          // that had a body
	opener  *seal.Reader // nil until it is sealed
	trickle trickle
}

func (r *reader) head() *provider.Head { return (*provider.Head)(r.prefix[4:]) }

// read makes one system call or starts a job for it, and reports whether that was any use.
func (c *conn) read() bool {
	if c.down || c.reading {
		return false
	}
	input, direct := c.port.input, c.destination()
	room := direct.size()
	if c.isLent && (room >= minJob || c.offloaded) && c.offloadRead(direct) {
		return true
	}
	if c.jobs != nil {
		c.jobs.read.awaitBytes(1)
	}
	if c.isLent && (room > 0 || c.prefixLen < prefixSize) {
		input = input[:afterLent]
	}
	if room == 0 && c.opener == nil { // a short cut, as in write
		n, errno := sock.Recv(c.fd, input)
		return c.received(n, errno, 0, input)
	}
	n, errno := c.recv(direct, input)
	return c.received(n, errno, room, input)
}

// received takes in the result of reading into a body's place, which had this much room, and then input.
func (c *conn) received(n int, errno unix.Errno, room int, input []byte) bool {
	if errno == unix.EAGAIN {
		return false
	}
	if n == 0 {
		c.fail(c.endError(errno))
		return true
	}
	placed, plain := min(n, room), c.opener == nil
	if placed > 0 {
		c.advance(placed)
	}
	c.parse(input[:n-placed], plain)
	c.setLanding(c.isLent && c.prefixLen == prefixSize && !c.down)
	switch {
	case c.landing && n == room+afterLent: // it has a new head, so the body is likely here too
		c.read()
	case c.hasSealedInput():
		c.read()
	case c.opener == nil && c.trickle.overdue(n, !c.inHandshakeFrame()):
		c.fail(fmt.Errorf("%w: the rest of a frame never came", provider.ErrAltered))
	}
	return true
}

// inHandshakeFrame reports whether one of the first two frames has only partly come. Those
// are short, and cannot be checked until they are whole.
func (c *conn) inHandshakeFrame() bool {
	return c.frames < 2 && c.prefixLen > 0 && !c.down && c.opener == nil
}

func (c *conn) setLanding(landing bool) {
	if landing != c.landing {
		c.landing = landing
		c.port.countWaiting(landing)
	}
}

func (c *conn) endError(errno unix.Errno) error {
	if errno == 0 {
		errno = c.writeErr
	}
	// EPIPE is a reset that came after an orderly end.
	if errno == 0 || errno == unix.EPIPE {
		return errHungUp
	}
	if errno == altered {
		return errAltered
	}
	return errno
}

// destination is where the rest of a partial body goes, if anywhere.
func (c *conn) destination() parts {
	switch {
	case c.prefixLen < prefixSize:
		return nil
	case !c.isLent:
		c.place[0] = c.body[c.have:c.size]
	case c.scatterer != nil:
		return c.scatterer.LandingParts(c.head(), c.size, c.have)
	default:
		c.place[0] = c.sink.Landing(c.head(), c.size, c.have)
	}
	return parts(c.place[:]).after(0)
}

// parse takes in bytes. If they came before sealing began, some of them may be records.
func (c *conn) parse(input []byte, beforeSealing bool) {
	for len(input) > 0 && !c.down {
		if beforeSealing && c.opener != nil { // the last frame ended the handshake
			c.opener.Filled(copy(c.opener.Room(), input))
			return
		}
		// Most frames are whole, and are delivered from where they lie.
		if c.prefixLen == 0 && len(input) >= prefixSize {
			if size := binary.LittleEndian.Uint32(input); size <= maxBody && prefixSize+int(size) <= len(input) {
				end := prefixSize + int(size)
				c.deliver((*provider.Head)(input[4:]), input[prefixSize:end])
				input, c.isLent, c.offloaded = input[end:], false, false
				continue
			}
		}
		if c.prefixLen < prefixSize {
			n := copy(c.prefix[c.prefixLen:], input)
			input, c.prefixLen = input[n:], c.prefixLen+n
			if c.prefixLen == prefixSize {
				c.beginBody()
			}
			continue
		}
		n := min(len(input), c.size-c.have)
		if !memory.Scatter(c.destination(), input[:n]) {
			c.fail(unix.EFAULT)
			return
		}
		input = input[n:]
		c.advance(n)
	}
}

func (c *conn) deliver(head *provider.Head, body []byte) {
	if len(body) > 0 {
		c.frames++
	}
	c.sink.Frame(head, body)
}

func (c *conn) beginBody() {
	c.offloaded = false
	word := binary.LittleEndian.Uint32(c.prefix[:])
	c.size, c.isLent = int(word&^lentBit), word&lentBit != 0
	switch {
	case c.size > maxLent || c.size > maxBody && !c.isLent:
		c.fail(fmt.Errorf("%w: its length is %d", provider.ErrCorrupt, c.size))
	case c.size == 0:
		c.advance(0)
	case !c.isLent:
		c.body = c.port.buffers.Get(c.size)
	}
}

// advance counts n more bytes of body, and delivers the frame if it is whole.
func (c *conn) advance(n int) {
	c.have += n
	if c.have < c.size {
		return
	}
	if c.isLent {
		c.sink.Landed(c.head(), c.size)
	} else {
		c.deliver(c.head(), c.body[:c.size])
		c.port.buffers.Put(c.body)
	}
	c.prefixLen, c.have, c.body, c.place[0] = 0, 0, nil, nil
}
