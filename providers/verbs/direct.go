package verbs

import "github.com/weft-fabric/weft/fabric/provider"

func (c *conn) Expose(buf []byte) (provider.Key, bool) {
	if c.err != nil {
		return provider.Key{}, false
	}
	return c.Exposures.Expose(buf)
}

func (c *conn) Read(dst []byte, key provider.Key, token uint64) {
	if err := c.err; err != nil {
		c.device.port.calls.Post(func() { c.sink.CopyDone(token, err) })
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
		c.reader.reads.Recall(token)
	}
}
