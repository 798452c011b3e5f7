package fabrictest

import (
	"bytes"
	"log/slog"

	"github.com/weft-fabric/weft/fabric/provider"
)

// An outpost is the Host of a Port in the far process, and acts for a station in
// the near one. It holds the buffers that the Port sees, and reuses each one as
// soon as the contract allows.
type outpost struct {
	*bell
	call    call // that opened it
	station handle[*station]
	port    provider.Port
	lander
}

func (o *outpost) Accept(conn provider.Conn) provider.Sink {
	r := o.newRelay()
	r.conn = conn
	r.sink = hostAccept.on(o.station, r.card()).at(o.station.place)
	return r
}

func (o *outpost) RailsChanged() { hostRailsChanged.on(o.station, none{}) }

type portOpening struct {
	Station  id[*station]
	Bell     id[*bell]
	Endpoint provider.ID
	Rails    []string
}

type dialling struct {
	Local, Remote provider.Rail
	Sink          id[provider.Sink]
}

type arming struct {
	FD   int
	Idle bool
}

var (
	openPort = define("port.open", func(c call, _ none, p portOpening) answer[id[*outpost]] {
		o := &outpost{bell: p.Bell.in(c.trial), call: c, station: p.Station.at(c.caller)}
		var err error
		o.port, err = c.provider.Open(o, provider.Options{Node: c.node, Endpoint: p.Endpoint, Log: slog.New(slog.DiscardHandler), Rails: p.Rails})
		return answerOf(keep(c.trial, o), err)
	})
	portTraits = define("port.traits", func(_ call, o *outpost, _ none) provider.Traits { return o.port.Traits() })
	portRails  = define("port.rails", func(_ call, o *outpost, _ none) []provider.Rail { return o.port.Rails() })
	closePort  = define("port.close", func(_ call, o *outpost, _ none) outcome { return outcome{o.port.Close()} })
	pollPort   = define("port.poll", func(_ call, o *outpost, thorough bool) bool {
		defer o.expireLanding()
		return o.port.Poll(thorough)
	})
	armPort = define("port.arm", func(_ call, o *outpost, _ none) (a arming) {
		a.FD, a.Idle = o.port.Arm()
		return a
	})
	dialPort = define("port.dial", func(c call, o *outpost, d dialling) answer[connCard] {
		r := o.newRelay()
		r.sink = d.Sink.at(c.caller)
		var err error
		r.conn, err = o.port.Dial(d.Local, d.Remote, r)
		return answerOf(r.card(), err)
	})
)

// A relay is the Sink of an outpost's Conn.
type relay struct {
	outpost *outpost
	conn    provider.Conn
	sink    handle[provider.Sink]

	loans    map[uint64][][]byte
	exposed  map[provider.Key]exposedBuffer
	reads    map[uint64]pendingRead
	landings landings[provider.Head]
}

type exposedBuffer struct{ buf, original []byte }

type pendingRead struct {
	dst  []byte
	near id[[]byte]
}

func (o *outpost) newRelay() *relay {
	return &relay{
		outpost: o, loans: map[uint64][][]byte{}, exposed: map[provider.Key]exposedBuffer{},
		reads: map[uint64]pendingRead{}, landings: landings[provider.Head]{},
	}
}

func (r *relay) card() connCard {
	card := connCard{ID: keep(r.outpost.call.trial, r)}
	_, card.Lends = r.conn.(provider.Lender)
	_, card.Reads = r.conn.(provider.Direct)
	_, card.Probes = r.conn.(provider.Prober)
	return card
}

// called returns the Sink in the near process, at any call that ends a Landing's answer.
func (r *relay) called() handle[provider.Sink] {
	r.outpost.expireLanding()
	return r.sink
}

func (r *relay) Up()            { sinkUp.on(r.called(), none{}) }
func (r *relay) Writable()      { sinkWritable.on(r.called(), none{}) }
func (r *relay) Down(err error) { sinkDown.on(r.called(), outcome{err}) }

func (r *relay) Frame(head *provider.Head, body []byte) {
	before := frame{Head: *head, Body: bytes.Clone(body)}
	sinkFrame.on(r.called(), before)
	if *head != before.Head || !bytes.Equal(body, before.Body) {
		r.outpost.call.flagf("a frame changed while Frame was running")
	}
}

func (r *relay) Landing(head *provider.Head, size, offset int) []byte {
	if !sinkLanding.on(r.called(), lentFrame{Head: *head, Size: size, Offset: offset}) {
		return nil
	}
	return r.outpost.land(r.landings.of(*head, size), offset)
}

func (r *relay) Landed(head *provider.Head, size int) {
	sinkLanded.on(r.called(), lentFrame{Head: *head, Size: size, Body: r.landings.take(*head)})
}

func (r *relay) ReadDone(token uint64, err error) {
	read := r.reads[token]
	delete(r.reads, token)
	sinkReadDone.on(r.called(), readResult{token, outcome{err}, read.near, r.outpost.call.giveBack(read.dst)})
}

func (r *relay) endLoan(token uint64) {
	for _, body := range r.loans[token] {
		scribble(body)
	}
	delete(r.loans, token)
}

func (r *relay) endExposure(key provider.Key) {
	scribble(r.exposed[key].buf)
	delete(r.exposed, key)
}

type exposing struct {
	Key provider.Key
	OK  bool
}

type reading struct {
	Dst   id[[]byte]
	Size  int
	Key   provider.Key
	Token uint64
}

var (
	flushConn = defineAction("conn.flush", func(_ call, r *relay, _ none) { r.conn.Flush() })
	probeConn = define("conn.stuck", func(_ call, r *relay, _ none) bool { return r.conn.(provider.Prober).Stuck() })
	sendFrame = define("conn.send", func(_ call, r *relay, f frame) bool {
		defer scribble(f.Head[:])
		defer scribble(f.Body)
		return r.conn.Send(&f.Head, f.Body)
	})
	closeConn = defineAction("conn.close", func(_ call, r *relay, _ none) {
		r.conn.Close()
		for token := range r.loans {
			r.endLoan(token)
		}
		for key := range r.exposed {
			r.endExposure(key)
		}
	})

	lendFrame = define("conn.lend", func(_ call, r *relay, f frame) (taken bool) {
		defer scribble(f.Head[:])
		if taken = r.conn.(provider.Lender).Lend(&f.Head, f.Body, f.Token); taken {
			r.loans[f.Token] = append(r.loans[f.Token], f.Body)
		} else {
			scribble(f.Body)
		}
		return taken
	})
	reclaimLoan = defineAction("conn.reclaim", func(_ call, r *relay, token uint64) {
		r.conn.(provider.Lender).Reclaim(token)
		r.endLoan(token)
	})

	exposeBuffer = define("conn.expose", func(_ call, r *relay, buf content) (x exposing) {
		if x.Key, x.OK = r.conn.(provider.Direct).Expose(buf); x.OK {
			r.exposed[x.Key] = exposedBuffer{buf, bytes.Clone(buf)}
		}
		return x
	})
	releaseKey = defineAction("conn.release", func(c call, r *relay, key provider.Key) {
		r.conn.(provider.Direct).Release(key)
		c.require(bytes.Equal(r.exposed[key].buf, r.exposed[key].original), "the exposed buffer has changed")
		r.endExposure(key)
	})
	revokeKey = defineAction("conn.revoke", func(_ call, r *relay, key provider.Key) {
		r.conn.(provider.Direct).Revoke(key)
		r.endExposure(key)
	})
	startRead = defineAction("conn.read", func(_ call, r *relay, read reading) {
		dst := make([]byte, read.Size)
		r.reads[read.Token] = pendingRead{dst, read.Dst}
		r.conn.(provider.Direct).Read(dst, read.Key, read.Token)
	})
	recallRead = defineAction("conn.recall", func(_ call, r *relay, token uint64) { r.conn.(provider.Direct).Recall(token) })
)
