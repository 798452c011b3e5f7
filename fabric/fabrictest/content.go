package fabrictest

import "errors"

// content is a buffer in a call between the processes. Nearly all buffers are zeros
// or slices of the noise, which both processes have, so only a description is sent
// and the bulk goes by the provider alone.
type content []run

// A run is part of a buffer: literal bytes, a number of zeros, or a slice of the noise.
type run struct {
	Literal                   []byte
	Zeros, NoiseAt, NoiseSize uint32
}

// shortestRun is enough to hold a whole word of noise.
const shortestRun = 16

var zeros [4096]byte

func contentOf(buf []byte) (c content) {
	for len(buf) > 0 {
		r := firstRun(buf)
		c, buf = append(c, r), buf[r.size():]
	}
	return c
}

func firstRun(buf []byte) run {
	if len(buf) < shortestRun {
		return run{Literal: buf}
	}
	if offset, ok := findInNoise(buf); ok && buf[0] == noise()[offset] {
		return run{NoiseAt: uint32(offset), NoiseSize: uint32(commonPrefix(buf, noise()[offset:]))}
	}
	n := 0
	for more := len(zeros); more == len(zeros); n += more {
		more = commonPrefix(buf[n:], zeros[:])
	}
	if n > 0 {
		return run{Zeros: uint32(n)}
	}
	return run{Literal: buf[:shortestRun]}
}

func (r run) size() int { return len(r.Literal) + int(r.Zeros) + int(r.NoiseSize) }

func (c content) bytes() ([]byte, error) {
	buf := []byte{}
	for _, r := range c {
		if len(buf)+r.size() > 2*maxPayload || int(r.NoiseAt)+int(r.NoiseSize) > noiseSize {
			return nil, errors.New("a buffer's description is damaged")
		}
		buf = append(buf, r.Literal...)
		buf = append(buf, make([]byte, r.Zeros)...)
		buf = append(buf, noise()[r.NoiseAt:][:r.NoiseSize]...)
	}
	return buf, nil
}
