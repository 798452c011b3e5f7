package fabrictest

import (
	"bytes"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

var frameRules = []rule{
	{"frames/unchanged", "A frame arrives whole and unchanged, from an empty body to MaxBody.", eachWay(checkUnchanged)},
	{"frames/any-head", "Providers do not look inside a head.", onConn(checkAnyHead)},
	{"frames/buffers-free", "Head and body are the caller's again when Send returns.", onConn(checkBuffersFree)},
	{"frames/writable", "A Conn with no room takes nothing, and Writable follows.", eachWay(checkWritable)},
	{"frames/exactly-once", "Each frame that was taken arrives once.", eachWay(checkExactlyOnce)},
	{"frames/from-callback", "The engine may send from inside a call to its Sink.", onConn(checkSendFromCallback)},
	{"frames/many-conns", "Connections between the same two ports keep their frames apart.", onPorts(checkManyConns)},
	{"lossless/order", "A lossless Conn keeps its frames in order.", eachWay(checkLosslessOrder)},
}

// edgeSizes lists the sizes around each power of two, up to and including limit.
func edgeSizes(limit int) []int {
	var sizes []int
	for n := 1; n < limit; n *= 2 {
		sizes = append(sizes, n-1, n, n+1)
	}
	return append(sizes, limit-1, limit)
}

// mixedSizes picks n sizes up to limit, as many in each power of two.
func (t *testCase) mixedSizes(n, limit int) []int {
	sizes := make([]int, n)
	for i := range sizes {
		sizes[i] = t.random.IntN(limit>>t.random.IntN(14) + 1)
	}
	return sizes
}

func checkUnchanged(_ *testCase, from, to *conn) {
	// Every small size, since those are packed in with the head.
	for size := range 130 {
		from.transfer(to, size)
	}
	for _, size := range edgeSizes(from.maxBody()) {
		from.transfer(to, size)
	}
}

func uniformFrame(fill byte, size int) (*provider.Head, []byte) {
	return (*provider.Head)(bytes.Repeat([]byte{fill}, provider.HeadSize)), bytes.Repeat([]byte{fill}, size)
}

var expectUniformFrame = remote(func(h sinkHandle, fill byte, size int) {
	s := h.local()
	head, body := uniformFrame(fill, size)
	s.rawFrame = func(gotHead *provider.Head, gotBody []byte) {
		s.arrivals = append(s.arrivals, len(s.arrivals))
		if *gotHead != *head || !bytes.Equal(gotBody, body) {
			s.t.flagf("a frame of nothing but %#02x arrived as %x %x", fill, gotHead[:], gotBody)
		}
	}
})

func checkAnyHead(t *testCase, from, to *conn) {
	sender := from.local()
	for _, fill := range []byte{0x00, 0xff, 0x01, 0x80} {
		for _, size := range []int{0, 200} {
			expectUniformFrame(to.sinkHandle, fill, size)
			from.sendOrWait(func() bool { return sender.count(sender.conn.Send(uniformFrame(fill, size))) }, from.port, to.port)
			from.flush()
			t.drive("a frame of one repeated byte", func() bool { return to.state().Arrived >= sender.sent }, from.port, to.port)
		}
	}
}

func checkBuffersFree(_ *testCase, from, to *conn) {
	from.transfer(to, edgeSizes(from.maxBody())...)
	// With a full queue, a provider might keep a reference to the rest of a frame.
	from.fill(from.maxBody())
	from.deliver(to)
	// It might also send a lone frame straight from the caller's buffer.
	from.fillInBatches(from.maxBody(), 1)
	from.deliver(to)
}

func checkWritable(_ *testCase, from, to *conn) {
	for _, size := range []int{from.maxBody(), 1000} {
		from.fill(size)
		from.awaitWritable(from.port, to.port)
		from.transfer(to, size)
	}
}

func checkExactlyOnce(t *testCase, from, to *conn) {
	// Batches of every length, so that a ring wraps at every kind of place.
	for batch := range 50 {
		from.transfer(to, t.mixedSizes(batch, min(from.maxBody(), 64<<10))...)
	}
	t.pollBriefly(from.port, to.port)
}

// answerFrames has a connection send a frame from inside each Frame, up to a limit.
var answerFrames = remote(func(h sinkHandle, limit int) {
	s := h.local()
	s.onFrame = func() {
		if s.sent < limit && s.trySend(s.sent*17%provider.MinBody) == 0 {
			s.t.flagf("an empty Conn refused a frame")
		}
		s.conn.Flush()
	}
})

func checkSendFromCallback(t *testCase, a, b *conn) {
	const exchanges = 200
	answerFrames(a.sinkHandle, exchanges)
	answerFrames(b.sinkHandle, exchanges)
	a.local().onFrame()
	t.drive("frames sent from inside Frame", func() bool { return a.state().Arrived == exchanges }, a.port, b.port)
}

func checkManyConns(t *testCase, a, b *port) {
	// More than a word of bits or a small batch of events can cover.
	const count = 70
	var conns []*conn
	for i := range count {
		from, to := a, b
		if i%10 == 0 {
			from, to = b, a
		}
		conns = append(conns, from.dial(from.route(to)))
	}
	t.drive("every dial to connect", func() bool {
		return a.backlog()+b.backlog() == count && !slices.ContainsFunc(conns, func(e *conn) bool { return !e.alive().Up })
	}, a, b)

	conns = slices.Concat(conns, a.acceptAll(), b.acceptAll())
	for round := 1; round <= 3; round++ {
		for _, e := range conns {
			e.send([]int{100}, a, b)
			e.flush()
		}
		t.drive("a frame on every connection", func() bool {
			return !slices.ContainsFunc(conns, func(e *conn) bool { return e.state().Arrived != round })
		}, a, b)
		t.pollBriefly(a, b) // lets them go idle, so that only a thorough poll looks there
	}
}

func (p *port) mustBeLossless() {
	if !p.traits.Lossless {
		p.t.skipf("the provider is not Lossless")
	}
}

func checkLosslessOrder(t *testCase, from, to *conn) {
	from.port.mustBeLossless()
	from.transfer(to, t.mixedSizes(500, min(from.maxBody(), 64<<10))...)
	for i, number := range to.arrivals() {
		t.require(number == i, "frame %d arrived in place of frame %d", number, i)
	}
}
