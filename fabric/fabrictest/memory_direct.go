package fabrictest

import (
	"bytes"
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

var (
	errNoSuchKey = errors.New("the key does not allow that")
	errRecalled  = errors.New("recalled")
)

// transferStep is how far a transfer gets in one Poll, so that it can be interrupted.
const transferStep = 512 << 10

// A directConn is a memoryConn that is also a DirectWriter. Like a NIC, it needs no
// help from the side that owns the memory.
type directConn struct{ *memoryConn }

type exposedMemory struct {
	buf      []byte
	writable bool
}

type memoryTransfer struct {
	rest    []byte
	key     provider.Key // of rest
	token   uint64
	writing bool
	err     error
	stray   bool // a recalled write, which has had its CopyDone and lands all the same
}

// withOptional is the Conn that the engine gets.
func (c *memoryConn) withOptional() provider.Conn {
	if c.port.network.options.Direct {
		return directConn{c}
	}
	return c
}

func (c directConn) Expose(buf []byte) (provider.Key, bool) {
	return c.expose(exposedMemory{buf, false})
}

func (c directConn) ExposeWritable(buf []byte) (provider.Key, bool) {
	return c.expose(exposedMemory{buf, true})
}

func (c directConn) expose(m exposedMemory) (provider.Key, bool) {
	c.port.network.mu.Lock()
	defer c.port.network.mu.Unlock()
	if c.exposed == nil {
		c.exposed = map[uint64]exposedMemory{}
	}
	c.lastKey++
	c.exposed[c.lastKey] = m
	return provider.Key{ID: c.lastKey}, true
}

func (c directConn) Release(key provider.Key) { c.Revoke(key) }

func (c directConn) Revoke(key provider.Key) {
	c.port.network.mu.Lock()
	defer c.port.network.mu.Unlock()
	delete(c.exposed, key.ID)
}

func (c directConn) Read(dst []byte, key provider.Key, token uint64) {
	c.start(memoryTransfer{rest: dst, key: key, token: token})
}

func (c directConn) Write(src []byte, key provider.Key, token uint64) {
	c.start(memoryTransfer{rest: src, key: key, token: token, writing: true})
}

func (c directConn) start(t memoryTransfer) {
	c.transfers = append(c.transfers, t)
	c.port.signal()
}

func (c directConn) Recall(token uint64) {
	for i, t := range c.transfers {
		if t.token == token && !t.stray && t.err == nil {
			c.transfers[i].err = errRecalled
			if t.writing {
				c.start(memoryTransfer{rest: bytes.Clone(t.rest), key: t.key, writing: true, stray: true})
			}
		}
	}
}

// advance takes each transfer a step further. The sink may start and recall others.
func (c *memoryConn) advance() {
	for i, left := 0, len(c.transfers); left > 0; left-- {
		if c.step(&c.transfers[i]) {
			i++
			continue
		}
		t := c.transfers[i]
		c.transfers = slices.Delete(c.transfers, i, i+1)
		if !t.stray {
			c.sink.CopyDone(t.token, t.err)
		}
	}
	if len(c.transfers) > 0 {
		c.port.signal()
	}
}

func (c *memoryConn) step(t *memoryTransfer) (more bool) {
	c.port.network.mu.Lock()
	defer c.port.network.mu.Unlock()
	m, size := c.other.exposed[t.key.ID], min(len(t.rest), transferStep)
	switch {
	case t.err != nil:
	case c.finished:
		t.err = errHungUp
	case m.writable != t.writing || t.key.Addr > uint64(len(m.buf)) || len(m.buf[t.key.Addr:]) < len(t.rest):
		t.err = errNoSuchKey
	case t.writing:
		copy(m.buf[t.key.Addr:], t.rest[:size])
	default:
		copy(t.rest[:size], m.buf[t.key.Addr:])
	}
	t.rest, t.key.Addr = t.rest[size:], t.key.Addr+uint64(size)
	return t.err == nil && len(t.rest) > 0
}
