package bench

const (
	cacheLine = 64

	// bufferRingSize is several times a large last-level cache.
	bufferRingSize = 128 << 20
)

// A bufferRing hands out buffers that have left the cache since their last use.
type bufferRing struct {
	memory           []byte
	size, stride, at int
}

func newBufferRing(size, inFlight int) bufferRing {
	stride := max(1, (size+cacheLine-1)/cacheLine) * cacheLine
	return bufferRing{memory: newBuffer(max(bufferRingSize/stride, inFlight, 2) * stride), size: size, stride: stride}
}

func (c *bufferRing) next() []byte {
	c.at = (c.at + c.stride) % len(c.memory)
	return c.memory[c.at:][:c.size]
}

func (c *bufferRing) refill(window [][]byte) {
	for i := range window {
		window[i] = c.next()
	}
}

// A rotation gives traffic cold buffers, and reads every cache line that arrives.
type rotation struct {
	out, in bufferRing
	sum     byte // keeps the reads from being optimised away
}

func (r *rotation) read(buffers ...[]byte) {
	var sum byte
	for _, buf := range buffers {
		for i := 0; i < len(buf); i += cacheLine {
			sum += buf[i]
		}
	}
	r.sum += sum
}
