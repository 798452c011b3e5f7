package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// simDirect gives a simConn reads of the far side's memory, which take time and
// land a part at a time, as a NIC's do.
type simDirect struct {
	exposed map[uint64][]byte
	keys    uint64
	reads   []*simRead
}

type simRead struct {
	dst       []byte
	key       provider.Key
	token     uint64
	at        time.Duration
	recalled  bool
	stubborn  bool   // it cannot be recalled
	onTheWire []byte // read from the far side, and not yet placed
}

func (c *simConn) Expose(buf []byte) (provider.Key, bool) {
	if !c.port.net.direct {
		return provider.Key{}, false
	}
	if c.exposed == nil {
		c.exposed = make(map[uint64][]byte)
	}
	c.keys++
	c.exposed[c.keys] = buf
	return provider.Key{ID: c.keys}, true
}

func (c *simConn) Release(key provider.Key) { delete(c.exposed, key.ID) }

func (c *simConn) Revoke(key provider.Key) { delete(c.exposed, key.ID) }

func (c *simConn) Read(dst []byte, key provider.Key, token uint64) {
	at := c.port.net.now + 2*c.wire.delay + c.wire.perByte*time.Duration(len(dst))
	c.reads = append(c.reads, &simRead{dst: dst, key: key, token: token, at: at})
}

// Recall can stop only a read that is far from done, so others have to be waited for.
func (c *simConn) Recall(token uint64) {
	for _, r := range c.reads {
		r.recalled = r.recalled || r.token == token && !r.stubborn && r.at > c.port.net.now+time.Millisecond
	}
}

func (c *simConn) pollReads() {
	for _, r := range slices.Clone(c.reads) {
		src, exposed := c.other.exposed[r.key.ID]
		var err error
		switch {
		case c.closed || r.recalled:
			err = errors.New("flushed")
		case r.at > c.port.net.now || !c.wire.passes():
			continue
		case r.onTheWire != nil:
			n := copy(r.dst, r.onTheWire)
			c.port.net.readBytes += n
			if r.dst, r.key.Addr, r.onTheWire = r.dst[n:], r.key.Addr+uint64(n), nil; len(r.dst) > 0 {
				continue
			}
		case !exposed || c.other.closed || r.key.Addr > uint64(len(src)) || len(r.dst) > len(src[r.key.Addr:]):
			err = errors.New("remote access error")
		default:
			rng := c.port.net.rng
			r.onTheWire = slices.Clone(src[r.key.Addr:][:min(len(r.dst), 1+rng.IntN(3*len(r.dst)))])
			r.at = c.port.net.now + time.Duration(rng.IntN(1000))*time.Microsecond
			continue
		}
		c.reads = slices.DeleteFunc(c.reads, func(other *simRead) bool { return other == r })
		c.sink.ReadDone(r.token, err)
	}
}
