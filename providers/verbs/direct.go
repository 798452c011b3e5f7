package verbs

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
)

// Expose registers buf for this one key. Registrations are not cached, since Go
// gives freed pages back to the kernel and then reuses their addresses.
func (c *conn) Expose(buf []byte) (provider.Key, bool) {
	if c.err != nil || len(buf) == 0 {
		return provider.Key{}, false
	}
	region, err := c.device.hw.Register(buf, rdma.RemoteRead)
	if err != nil {
		c.device.port.warnOfLocking(err, len(buf))
		return provider.Key{}, false
	}
	if c.exposed == nil {
		c.exposed = map[provider.Key]rdma.Region{}
	}
	key := provider.Key{Addr: region.Addr(), ID: uint64(region.RemoteKey())}
	c.exposed[key] = region
	return key, true
}

func (c *conn) Release(key provider.Key) { c.Revoke(key) }

func (c *conn) Revoke(key provider.Key) {
	if region, ok := c.exposed[key]; ok {
		delete(c.exposed, key)
		_ = region.Close() // access ends either way
	}
}

func (c *conn) Read(dst []byte, key provider.Key, token uint64) {
	if err := c.err; err != nil {
		c.device.port.mail.post(func() { c.sink.ReadDone(token, err) })
		return
	}
	if c.reader == nil || c.reader.err != nil {
		c.reader = newReader(c)
	}
	c.reader.add(dst, key, token)
}

// Recall need not look at readers that have failed, whose reads are all ending.
func (c *conn) Recall(token uint64) {
	if c.reader != nil {
		c.reader.recall(token)
	}
}
