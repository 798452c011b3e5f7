package fabrictest

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// content is a buffer in a call between the processes. Nearly all buffers are zeros
// or slices of the noise, which both processes have, so only a description is sent
// and the bulk goes by the provider alone.
//
// The description is a length and then runs, each with a source, a length and perhaps bytes.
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
		if n := commonPrefix(c, noise()[offset:]); n > 0 {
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
