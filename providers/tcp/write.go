package tcp

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/seal"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

const (
	// Bodies up to this long are gathered, up to a batch, for one system call. Once
	// the receiver has some to work on, all are, and the batches are longer.
	maxGathered            = 16 << 10
	firstBatch, laterBatch = 64 << 10, 256 << 10

	maxSpareOutputs = 16
)

// A writer holds what the kernel has not taken: output, and then lent.
type writer struct {
	output  []byte
	written int   // of output
	lent    parts // what is left of list
	list    parts
	token   uint64
	sealer  *seal.Writer // nil until it is sealed

	begun, corked bool // since the last Flush: it has written; the kernel holds a segment back

	full     bool // until epoll says otherwise
	writing  bool // in a job, which has output and lent
	refused  bool
	writeErr unix.Errno
}

func (c *conn) Send(head *provider.Head, body []byte) bool {
	if !c.begin(head, uint32(len(body))) {
		return false
	}
	if len(body) > maxGathered && !c.begun {
		c.setLent(body)
		c.writeMore()
		c.copyLent()
		return true
	}
	c.output = append(c.output, body...)
	if len(c.output) >= laterBatch || len(c.output) >= firstBatch && !c.begun {
		c.writeMore()
	}
	return true
}

// Lend implements [provider.Lender].
func (c *conn) Lend(head *provider.Head, body []byte, token uint64) bool {
	return c.LendParts(head, [][]byte{body}, token)
}

// LendParts implements [provider.Gatherer].
func (c *conn) LendParts(head *provider.Head, body [][]byte, token uint64) bool {
	if !c.begin(head, uint32(parts(body).size())|lentBit) {
		return false
	}
	c.setLent(body...)
	c.token = token
	if !c.offloadWrite() {
		c.writeMore()
	}
	return true
}

// Reclaim implements [provider.Lender].
func (c *conn) Reclaim(token uint64) {
	if c.token != token || len(c.lent) == 0 {
		return
	}
	if c.writing {
		c.jobs.write.reclaimed = true
		return
	}
	if ok := memory.Try(c.copyLent); !ok {
		c.failWrite(unix.EFAULT) // the frame cannot be finished
	}
}

func (w *writer) setLent(body ...[]byte) {
	w.list = append(w.list[:0], body...)
	w.lent = w.list.after(0)
}

func (w *writer) copyLent() {
	w.output = w.lent.appendTo(w.output)
	w.forgetLent()
}

func (w *writer) forgetLent() {
	if !w.writing {
		clear(w.list)
	}
	w.lent, w.list = nil, w.list[:0]
}

// failWrite leaves the report to the reader, since what has arrived must still be read.
func (c *conn) failWrite(errno unix.Errno) {
	c.writeErr = errno
	c.shutDownReading()
	c.discardOutput()
}

func (c *conn) begin(head *provider.Head, word uint32) bool {
	if c.full || c.writing || c.down || c.writeErr != 0 {
		c.refused = true
		if c.writing {
			c.jobs.write.followed.Store(true)
		}
		return false
	}
	if last := len(c.port.outputs) - 1; c.output == nil && last >= 0 {
		c.output, c.port.outputs = c.port.outputs[last], c.port.outputs[:last]
	}
	c.output = append(binary.LittleEndian.AppendUint32(c.output, word), head[:]...)
	return true
}

func (c *conn) Flush() {
	c.begun = false
	if c.writing {
		return
	}
	if (len(c.output) > 0 || c.hasSealedOutput()) && !c.full && c.writeErr == 0 {
		c.write(0)
	} else if c.corked && !c.down {
		c.corked = false
		_ = unix.SetsockoptInt(c.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // setting it again pushes
	}
}

// writeMore writes ahead of a Flush. After the first time, it lets the kernel fill
// whole segments, since a packet costs more than its bytes.
func (c *conn) writeMore() {
	var flags uintptr
	if c.begun {
		flags = unix.MSG_MORE
	}
	c.begun = true
	c.write(flags)
}

func (c *conn) write(flags uintptr) {
	c.corked = flags != 0
	// With the short cut in read, this takes 1% off a small message's latency.
	if pending := c.output[c.written:]; c.sealer == nil && len(c.lent) == 0 && flags == 0 {
		c.wrote(sock.Send(c.fd, pending))
	} else {
		c.wrote(c.send(pending, c.lent, flags))
	}
}

// wrote takes in the result of writing output and then lent.
func (c *conn) wrote(n int, errno unix.Errno) {
	switch pending := c.output[c.written:]; {
	case errno != 0 && errno != unix.EAGAIN:
		c.failWrite(errno)
	case n == len(pending)+c.lent.size() && !c.hasSealedOutput():
		c.discardOutput()
	default:
		c.written += min(n, len(pending))
		c.lent = c.lent.after(max(0, n-len(pending)))
		c.setFull(true)
	}
}

func (c *conn) resume() {
	if c.full && !c.writing && !c.offloadWrite() {
		c.write(0)
		c.unblock()
	}
}

func (c *conn) unblock() {
	if !c.full && c.refused && c.writeErr == 0 {
		c.refused = false
		c.sink.Writable()
	}
}

// discardOutput passes the buffer on, so that idle connections hold none.
func (c *conn) discardOutput() {
	if c.output != nil && !c.writing && len(c.port.outputs) < maxSpareOutputs {
		c.port.outputs = append(c.port.outputs, c.output[:0])
	}
	c.output, c.written = nil, 0
	c.forgetLent()
	c.setFull(false)
}

func (c *conn) setFull(full bool) {
	if full != c.full {
		c.full = full
		c.port.countWaiting(full)
		c.watch()
	}
}
