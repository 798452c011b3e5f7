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
func pipeline[T any](series []messageSpec, start func(id int, m messageSpec) T, finish func(op T, id int, m messageSpec)) {
	ops := make([]T, len(series))
	for id := range len(series) + streamWindow {
		if id < len(series) {
			ops[id] = start(id, series[id])
		}
		if oldest := id - streamWindow; oldest >= 0 {
			finish(ops[oldest], oldest, series[oldest])
		}
	}
}

var (
	sendSeries = remote(func(s space, to peer, series []messageSpec) {
		pipeline(series,
			func(id int, m messageSpec) request { return s.PostSend(to, m.Tag, payload(id, m.Size)) },
			func(send request, _ int, _ messageSpec) { s.t.waitAll(send) })
	})
	// recvSeries checks that the next messages with their tags are these.
	recvSeries = remote(func(s space, from peer, series []messageSpec) {
		pipeline(series,
			func(_ int, m messageSpec) postedRecv {
				return s.expectFrom(from, match{From: from, Tag: m.Tag}, m.Size)
			},
			func(r postedRecv, id int, m messageSpec) { r.requireMessage(m.Tag, id, m.Size) })
	})
	// postSeries posts a receive for every message, and awaitSeries checks them.
	postSeries = remote(func(s space, from peer, series []messageSpec) handle[*[]postedRecv] {
		var receives []postedRecv
		for _, m := range series {
			receives = append(receives, s.expectFrom(from, match{From: from, Tag: m.Tag}, m.Size))
		}
		return store(s.t, &receives)
	})
	awaitSeries = remote(func(receives handle[*[]postedRecv], series []messageSpec) {
		for id, r := range *receives.local() {
			r.requireMessage(series[id].Tag, id, series[id].Size)
		}
	})
)

// stream sends messages of these sizes under one tag, with several sends and
// several receives under way at a time.
func (t *testCase) stream(from, to *endpoint, tag fabric.Tag, sizes []int) {
	t.together(2, func(side int) {
		if side == 0 {
			sendSeries(from.space, from.peer, seriesOf(tag, sizes))
		} else {
			recvSeries(to.space, to.peer, seriesOf(tag, sizes))
		}
	})
}
