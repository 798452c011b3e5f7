package fabrictest

import "github.com/weft-fabric/weft/fabric"

// An errand is part of a rule that runs in a party's own process. Call by call from
// the other process, a long series of messages would be slow, and never crowd the
// provider.
type errand[A, R any] struct {
	procedure[*resident, errandArgs[A], R]
}

type errandArgs[A any] struct {
	Peer peerCard
	Self id[*resident]
	Args A
}

func defineErrand[A, R any](name string, run func(*party, A) R) errand[A, R] {
	return errand[A, R]{define(name, func(c call, _ *resident, e errandArgs[A]) R {
		self := e.Self.at(c.near())
		return run(&party{handle: self, peer: e.Peer.of(self)}, e.Args)
	})}
}

func (e errand[A, R]) by(p *party, args A) R {
	return e.on(p.handle, errandArgs[A]{p.peer.card, p.id, args})
}

// A letter describes a message of a series. Its id is its place there.
type letter struct {
	Tag  fabric.Tag
	Size int
}

func letters(tag fabric.Tag, sizes []int) []letter {
	series := make([]letter, len(sizes))
	for id, size := range sizes {
		series[id] = letter{tag, size}
	}
	return series
}

// streamWindow is how many sends, and how many receives, a stream has under way.
const streamWindow = 24

// pipeline starts each letter's operation, and finishes it once a window more have started.
func pipeline[T any](series []letter, start func(id int, l letter) T, finish func(op T, id int, l letter)) none {
	ops := make([]T, len(series))
	for id := range len(series) + streamWindow {
		if id < len(series) {
			ops[id] = start(id, series[id])
		}
		if oldest := id - streamWindow; oldest >= 0 {
			finish(ops[oldest], oldest, series[oldest])
		}
	}
	return none{}
}

var (
	sendSeries = defineErrand("series.send", func(p *party, series []letter) none {
		return pipeline(series,
			func(id int, l letter) request { return p.post(l.Tag, id, l.Size) },
			func(send request, _ int, _ letter) { p.t.waitAll(send) })
	})
	recvSeries = defineErrand("series.recv", func(p *party, series []letter) none {
		return pipeline(series,
			func(_ int, l letter) receipt { return p.expect(l.Tag, l.Size) },
			func(r receipt, id int, l letter) { r.gets(l.Tag, id, l.Size) })
	})
	expectSeries = defineErrand("series.expect", func(p *party, series []letter) id[func()] {
		receives := make([]receipt, len(series))
		for id, l := range series {
			receives[id] = p.expect(l.Tag, l.Size)
		}
		return keep(p.t, func() {
			for id, l := range series {
				receives[id].gets(l.Tag, id, l.Size)
			}
		})
	})
	runKept = defineAction("run", func(_ call, f func(), _ none) { f() })
)

// recvAll checks that the next messages with their tags are these.
func (p *party) recvAll(series []letter) { recvSeries.by(p, series) }

// expectAll posts a receive for every letter. Its result checks that they all arrive.
func (p *party) expectAll(series []letter) (getAll func()) {
	check := expectSeries.by(p, series).at(p.place)
	return func() { runKept.on(check, none{}) }
}

// stream sends messages of these sizes under one tag, with several sends and
// several receives under way at a time.
func (t *trial) stream(from, to *party, tag fabric.Tag, sizes []int) {
	t.together(2, func(side int) {
		if side == 0 {
			sendSeries.by(from, letters(tag, sizes))
		} else {
			to.recvAll(letters(tag, sizes))
		}
	})
}
