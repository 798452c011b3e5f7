package fabrictest

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

// errHungUp does not wrap ErrGone, since an endpoint may close a connection and
// live on.
var errHungUp = errors.New("closed by the other side")

type memoryConn struct {
	port     *memoryPort
	other    *memoryConn
	sink     provider.Sink
	owesUp   bool
	finished bool           // closed or down: the sink gets no more events
	batch    []*memoryFrame // being delivered

	transfers []memoryTransfer
	lastKey   uint64

	// Guarded by port.network.mu.
	inbox   []*memoryFrame
	spare   []*memoryFrame // reused, so that a warm Send does not allocate
	refused bool           // Writable is owed
	hungUp  bool           // the other side has closed
	exposed map[uint64]exposedMemory
}

type memoryFrame struct {
	head provider.Head
	body []byte
}

func (c *memoryConn) Send(head *provider.Head, body []byte) bool {
	c.port.network.mu.Lock()
	defer c.port.network.mu.Unlock()
	if !c.hasRoom() {
		c.refused = true
		return false
	}
	to := c.other
	var frame *memoryFrame
	if last := len(to.spare) - 1; last >= 0 {
		frame, to.spare = to.spare[last], to.spare[:last]
	} else {
		frame = new(memoryFrame)
	}
	frame.head, frame.body = *head, append(frame.body[:0], body...)
	to.inbox = append(to.inbox, frame)
	return true
}

func (c *memoryConn) hasRoom() bool {
	return !c.hungUp && len(c.other.inbox) < c.port.network.options.Queue
}

// Flush wakes the other side once for a whole batch of frames.
func (c *memoryConn) Flush() { c.other.port.signal() }

func (c *memoryConn) Close() {
	c.finished = true
	c.port.network.mu.Lock()
	defer c.port.network.mu.Unlock()
	clear(c.exposed)
	c.other.hungUp = true
	if !c.port.network.options.Lossless {
		c.other.inbox = nil
	}
	c.other.port.signal()
}

// poll holds no lock while it calls the sink, because the engine sends from
// inside those calls.
func (c *memoryConn) poll() {
	if c.owesUp {
		c.owesUp = false
		c.sink.Up()
	}
	writable, down := c.collect()
	for _, frame := range c.batch {
		c.sink.Frame(&frame.head, frame.body)
	}
	switch {
	case down:
		c.finished = true
		c.sink.Down(errHungUp)
	case writable:
		c.sink.Writable()
	}
}

// collect swaps the last batch for a new one, and says what else has happened.
func (c *memoryConn) collect() (writable, down bool) {
	c.port.network.mu.Lock()
	defer c.port.network.mu.Unlock()
	c.spare = append(c.spare, c.batch...)

	n := len(c.inbox)
	if shuffler := c.port.shuffler; shuffler != nil && n > 1 {
		shuffler.Shuffle(n, func(i, j int) { c.inbox[i], c.inbox[j] = c.inbox[j], c.inbox[i] })
		n = 1 + shuffler.IntN(n) // frames not yet sent may overtake the rest
		c.port.signal()
	}
	c.batch = append(c.batch[:0], c.inbox[:n]...)
	c.inbox = slices.Delete(c.inbox, 0, n)
	if n > 0 && c.other.refused {
		c.other.port.signal()
	}

	if c.refused && c.hasRoom() {
		c.refused, writable = false, true
	}
	return writable, c.hungUp && len(c.inbox) == 0
}
