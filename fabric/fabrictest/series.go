package fabrictest

import "github.com/weft-fabric/weft/fabric"

// A series of messages is sent or received by one remote function. With a call
// between the processes for each message, it would never fill the provider's queues.

// A messageSpec describes a message of a series. Its id is its index.
type messageSpec struct {
	Tag  fabric.Tag
	Size int
}

func seriesOf(tag fabric.Tag, sizes []int) []messageSpec {
	series := make([]messageSpec, len(sizes))
	for id, size := range sizes {
		series[id] = messageSpec{tag, size}
	}
	return series
}

// streamWindow is how many sends, and how many receives, a stream has under way.
const streamWindow = 24

// pipeline starts each message's operation, and finishes it once a window more have started.
func pipeline(series []messageSpec, window int, start func(id int, m messageSpec) (finish func())) {
	finish := make([]func(), len(series))
	for id := range len(series) + window {
		if id < len(series) {
			finish[id] = start(id, series[id])
		}
		if id >= window {
			finish[id-window]()
		}
	}
}

var (
	sendSeries = remote(func(s space, to peer, series []messageSpec, window int) {
		pipeline(series, window, func(id int, m messageSpec) func() {
			send := s.PostSend(to, m.Tag, payload(id, m.Size))
			return func() { s.t.waitAll(send) }
		})
	})
	// recvSeries checks that the next messages with their tags are these.
	recvSeries = remote(func(s space, from peer, series []messageSpec, window int) {
		pipeline(series, window, func(id int, m messageSpec) func() {
			receive := s.expectFrom(from, match{From: from, Tag: m.Tag}, m.Size)
			return func() { receive.requireMessage(m.Tag, id, m.Size) }
		})
	})
)

// stream sends messages of these sizes under one tag, with several sends and
// several receives under way at a time.
func (t *testCase) stream(from, to *endpoint, tag fabric.Tag, sizes []int) {
	sent := t.spawn(func() { sendSeries(from.space, from.peer, seriesOf(tag, sizes), streamWindow) })
	recvSeries(to.space, to.peer, seriesOf(tag, sizes), streamWindow)
	<-sent
	t.exitIfDecided()
}
