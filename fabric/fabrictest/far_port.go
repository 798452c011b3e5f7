package fabrictest

import (
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A farPort is how a station drives a Port in the far process. Each call is made
// there by an outpost, and each call that the Port makes comes back here before
// it returns. So the station is as strict with it as with a Port of its own.
type farPort struct {
	handle[*outpost]
	station *station
}

func (s *station) openFar(options provider.Options) (provider.Port, error) {
	opening := portOpening{keep(s.t, s), s.bell.id, options.Endpoint, options.Rails}
	opened, err := openPort.on(s.place.itself(), opening).split()
	return farPort{opened.at(s.place), s}, err
}

func (p farPort) Traits() provider.Traits { return portTraits.on(p.handle, none{}) }
func (p farPort) Rails() []provider.Rail  { return portRails.on(p.handle, none{}) }
func (p farPort) Close() error            { return closePort.on(p.handle, none{}).err }

// Poll lets frames come in batches, unless the rule acts from inside Frame.
func (p farPort) Poll(thorough bool) bool {
	batched := !slices.ContainsFunc(p.station.ends, func(e *end) bool { return e.onFrame != nil })
	polled := pollPort.on(p.handle, polling{thorough, batched})
	polled.Arrivals.deliver(p.t)
	return polled.Busy
}

func (p farPort) Arm() (fd int, idle bool) {
	armed := armPort.on(p.handle, none{})
	return armed.FD, armed.Idle
}

func (p farPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	card, err := dialPort.on(p.handle, dialling{local, remote, keep(p.t, sink)}).split()
	if err != nil {
		return nil, err
	}
	return card.at(p.place), nil
}

// A connCard introduces a Conn in the far process.
type connCard struct {
	ID                   id[*relay]
	Lends, Reads, Probes bool
}

func (card connCard) at(p place) farConn { return farConn{card.ID.at(p), card} }

// A farConn has every optional method, so ask for them through ability.
type farConn struct {
	handle[*relay]
	card connCard
}

// ability is a type assertion on a Conn in either process.
func ability[T any](conn provider.Conn) (able T, ok bool) {
	able, ok = conn.(T)
	if far, isFar := conn.(farConn); isFar {
		switch any(&able).(type) {
		case *provider.Lender:
			ok = far.card.Lends
		case *provider.Direct:
			ok = far.card.Reads
		case *provider.Prober:
			ok = far.card.Probes
		}
	}
	return able, ok
}

func (c farConn) Send(head *provider.Head, body []byte) bool {
	return c.sendAll([]frame{{Head: *head, Body: body}}) == 1
}

// sendAll sends frames until one is refused.
func (c farConn) sendAll(frames []frame) (taken int) { return sendFrames.on(c.handle, frames) }

func (c farConn) Lend(head *provider.Head, body []byte, token uint64) bool {
	return lendFrame.on(c.handle, frame{*head, body, token})
}

func (c farConn) Flush()               { flushConn.on(c.handle, none{}) }
func (c farConn) Close()               { closeConn.on(c.handle, none{}) }
func (c farConn) Stuck() bool          { return probeConn.on(c.handle, none{}) }
func (c farConn) Reclaim(token uint64) { reclaimLoan.on(c.handle, token) }

func (c farConn) Expose(buf []byte) (provider.Key, bool) {
	exposed := exposeBuffer.on(c.handle, buf)
	return exposed.Key, exposed.OK
}

func (c farConn) Release(key provider.Key) { releaseKey.on(c.handle, key) }
func (c farConn) Revoke(key provider.Key)  { revokeKey.on(c.handle, key) }
func (c farConn) Recall(token uint64)      { recallRead.on(c.handle, token) }

func (c farConn) Read(dst []byte, key provider.Key, token uint64) {
	startRead.on(c.handle, transfer{keep(c.t, dst), dst, key, token})
}

func (c farConn) Write(src []byte, key provider.Key, token uint64) {
	startWrite.on(c.handle, transfer{keep(c.t, src), src, key, token})
}

// A frame is the arguments of Send, Lend or Frame.
type frame struct {
	Head  provider.Head
	Body  content
	Token uint64
}

// arrivals are calls to Frame, in order.
type arrivals []arrival

type arrival struct {
	Sink  id[provider.Sink]
	Frame frame
}

func (all arrivals) deliver(t *trial) {
	for _, a := range all {
		a.Sink.in(t).Frame(&a.Frame.Head, a.Frame.Body)
	}
}

// A lentFrame is the arguments of Landing or Landed.
type lentFrame struct {
	Head         provider.Head
	Size, Offset int
	Body         content // at Landed, unless it was discarded
}

// A readResult is the arguments of CopyDone, and what the read left in its buffer.
type readResult struct {
	Token   uint64
	Outcome outcome
	Dst     id[[]byte]
	Got     content
}

// What a Port in the far process calls.
var (
	hostAccept = define("host.accept", func(c call, s *station, card connCard) id[provider.Sink] {
		return keep(c.trial, s.Accept(card.at(s.place)))
	})
	hostRailsChanged = defineAction("host.rails", func(_ call, s *station, _ none) { s.RailsChanged() })

	sinkUp       = defineAction("sink.up", func(_ call, s provider.Sink, _ none) { s.Up() })
	sinkWritable = defineAction("sink.writable", func(_ call, s provider.Sink, _ none) { s.Writable() })
	sinkDown     = defineAction("sink.down", func(_ call, s provider.Sink, why outcome) { s.Down(why.err) })
	sinkFrames   = defineAction("sink.frames", func(c call, _ none, all arrivals) { all.deliver(c.trial) })
	sinkLanding  = define("sink.landing", func(_ call, s provider.Sink, f lentFrame) (wanted bool) {
		return s.Landing(&f.Head, f.Size, f.Offset) != nil
	})
	sinkLanded = defineAction("sink.landed", func(_ call, s provider.Sink, f lentFrame) {
		if len(f.Body) > 0 {
			copy(s.Landing(&f.Head, f.Size, 0), f.Body)
		}
		s.Landed(&f.Head, f.Size)
	})
	sinkCopyDone = defineAction("sink.read", func(c call, s provider.Sink, r readResult) {
		copy(r.Dst.in(c.trial), r.Got)
		s.CopyDone(r.Token, r.Outcome.err)
	})
)
