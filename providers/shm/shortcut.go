package shm

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/cpu"
)

// These are the methods of the engine's ringConn, which documents them.

// Room returns the longest body, up to want, that the next Send is sure to take.
func (c *conn) Room(want int) int {
	if !c.established || c.ended {
		return 0
	}
	return c.out.promise(want)
}

// takeSpins is how many times Take looks, which takes a microsecond or two.
const takeSpins = 4096

// Take returns the next frame. A short frame that was waited for is often
// answered, so the answer's line is fetched while the caller makes it.
func (c *conn) Take(wait bool) (*provider.Head, []byte) {
	if !c.established || c.ended || c.hasPending() {
		return nil, nil
	}
	r := &c.in
	c.lastBusy = c.port.epoch
	if r.owesRoom() {
		c.returnRoom()
	}
	word, mark, head := wordAt(r.ring, r.lines), markFor(r.lines)<<markShift, r.headAt(r.lines)
	short, reply := r.inlineBody(maxShort), &c.out.ring[c.out.lines%ringLines*lineSize]
	second := wordAt(r.ring, r.lines+r.spill)
	for range takeSpins {
		switch f := form(word.Load() ^ mark); {
		case f <= maxShort:
			r.lines, r.spill = r.lines+1, 0
			if wait {
				cpu.PrefetchToWrite(reply, lineSize)
			}
			return head, short[:f]
		case f <= maxForm:
			body := r.take(f)
			if wait && f <= maxShort+lineSize {
				r.spill = 1
				cpu.PrefetchToWrite(reply, 2*lineSize)
			}
			return head, body
		case !wait:
			return nil, nil
		}
		second.Load() // so that the two lines come together
	}
	return nil, nil
}
