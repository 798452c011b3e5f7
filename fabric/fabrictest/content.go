package fabrictest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync"
)

// Content is a buffer's bytes on their way to or from a procedure. Nearly all are
// zeros or cuts of the noise, which both processes have, so only a description
// travels and the bulk goes by the provider alone.
//
// That is a length and then runs, each with a source, a length and perhaps bytes.
type content []byte

// The sources of a run.
const (
	fromLiteral = iota
	fromZeros
	fromNoise // plus the offset
)

// shortestRun is enough to hold a whole word of noise.
const shortestRun = 16

var zeros [4096]byte

func (c content) GobEncode() ([]byte, error) {
	packed := binary.AppendUvarint(nil, uint64(len(c)))
	for len(c) > 0 {
		source, n := c.firstRun()
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(source)), uint64(n))
		if source == fromLiteral {
			packed = append(packed, c[:n]...)
		}
		c = c[n:]
	}
	return packed, nil
}

func (c content) firstRun() (source, n int) {
	if len(c) < shortestRun {
		return fromLiteral, len(c)
	}
	if offset, ok := findInNoise(c); ok {
		if n = commonPrefix(c, noise()[offset:]); n > 0 {
			return fromNoise + offset, n
		}
	}
	for more := len(zeros); more == len(zeros); n += more {
		more = commonPrefix(c[n:], zeros[:])
	}
	if n > 0 {
		return fromZeros, n
	}
	return fromLiteral, shortestRun
}

var errBadContent = errors.New("a buffer's description is damaged")

func (c *content) GobDecode(packed []byte) error {
	in := bytes.NewBuffer(packed)
	size, err := binary.ReadUvarint(in)
	if err != nil || size > 2*maxPayload {
		return errBadContent
	}
	*c = make(content, size)
	for rest := *c; len(rest) > 0; {
		source, _ := binary.ReadUvarint(in) // if that fails, so does the next
		n, err := binary.ReadUvarint(in)
		if err != nil || n == 0 || n > uint64(len(rest)) {
			return errBadContent
		}
		run := rest[:n]
		switch {
		case source == fromLiteral && len(run) <= in.Len():
			copy(run, in.Next(len(run)))
		case source == fromZeros:
		case source >= fromNoise && source-fromNoise <= noiseSize && source-fromNoise+n <= noiseSize:
			copy(run, noise()[source-fromNoise:])
		default:
			return errBadContent
		}
		rest = rest[n:]
	}
	return nil
}

// A rule checks that nothing touches a buffer once its operation has ended. If the
// operation is in the far process, so is the buffer that counts, and the checks
// below are made there for every one.

// reuse scribbles on the copy of a buffer that an operation has finished reading.
func (c call) reuse(buf []byte) {
	if c.caller.remote {
		scribble(buf)
	}
}

// giveBack returns what an operation has left in a buffer, for the rule to copy
// into its own.
func (c call) giveBack(buf []byte) content {
	if !c.caller.remote {
		return buf
	}
	left := bytes.Clone(buf)
	scribble(buf)
	c.returned.add(buf)
	c.checkReturned(maxReturned)
	return left
}

// maxReturned is how many bytes of ended operations' buffers stay under watch.
const maxReturned = 32 << 20

type bufferQueue struct {
	mu      sync.Mutex
	buffers [][]byte
	size    int
}

func (q *bufferQueue) add(buf []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.buffers, q.size = append(q.buffers, buf), q.size+len(buf)
}

// checkReturned looks at the oldest returned buffers for the last time, until only
// so many bytes are left.
func (t *trial) checkReturned(leave int) {
	q := &t.returned
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.size > leave {
		buf := q.buffers[0]
		q.buffers[0], q.buffers, q.size = nil, q.buffers[1:], q.size-len(buf)
		if !scribbled(buf) {
			t.flagf("a buffer of %d bytes was written after its operation had ended", len(buf))
		}
	}
}
