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
	exposed  map[uint64][]byte
	keys     uint64
	reads    []*simRead
	writable map[uint64][]byte
}

type simRead struct {
	dst       []byte
	key       provider.Key
	token     uint64
	at        time.Duration
	recalled  bool
	writing   bool
	stubborn  bool   // it cannot be recalled
	onTheWire []byte // read from the far side, and not yet placed
}

func (c *simConn) Expose(buf []byte) (provider.Key, bool) {
	if !c.port.net.direct || faults(buf) {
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

func (c *simConn) Revoke(key provider.Key) {
	delete(c.exposed, key.ID)
	delete(c.writable, key.ID)
}

func (c *simConn) ExposeWritable(buf []byte) (provider.Key, bool) {
	if !c.port.net.direct || faults(buf) {
		return provider.Key{}, false
	}
	if c.writable == nil {
		c.writable = make(map[uint64][]byte)
	}
	c.keys++
	c.writable[c.keys] = buf
	return provider.Key{ID: c.keys}, true
}

func (c *simConn) Write(src []byte, key provider.Key, token uint64) {
	c.Read(src, key, token)
	c.reads[len(c.reads)-1].writing = true
}

// A simStray is a write that its sender gave up on, still on its way.
type simStray struct {
	to   *simConn
	key  provider.Key
	data []byte
}

func (s simStray) land() bool {
	dst, open := s.to.writable[s.key.ID]
	open = open && !s.to.closed
	if open {
		copy(dst[s.key.Addr:], s.data)
	}
	return open
}

// landStraysAt is as unkind as can be: they land just after a later write has ended.
func (s *sim) landStraysAt(h *simHost) {
	s.net.strays = slices.DeleteFunc(s.net.strays, func(stray simStray) bool {
		if provider.Port(stray.to.port) != h.e.host.Ports[0].Driver {
			return false
		}
		stray.land()
		s.net.strayCount++
		return true
	})
}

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
			if r.writing {
				c.port.net.strays = append(c.port.net.strays, simStray{c.other, r.key, slices.Clone(r.dst)})
			}
		case faults(r.dst):
			err = errors.New("it cannot be registered")
		case r.at > c.port.net.now || !c.wire.passes():
			continue
		case r.writing && (simStray{c.other, r.key, r.dst}).land():
			c.port.net.writtenBytes += len(r.dst)
		case r.writing:
			err = errors.New("remote access error")
		case r.onTheWire != nil:
			n := copy(r.dst, r.onTheWire)
			c.port.net.readBytes += n
			r.dst, r.key.Addr, r.onTheWire = r.dst[n:], r.key.Addr+uint64(n), nil
			if len(r.dst) > 0 {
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
		c.sink.CopyDone(r.token, err)
	}
}
