package fabrictest

import (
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

	batching bool     // in a Poll whose frames may wait for its end
	batch    arrivals // those frames
}

// called comes first in each call from the Port, to keep them all in order.
func (o *outpost) called() {
	o.expireLanding()
	if batch := o.batch; len(batch) > 0 {
		o.batch = nil
		sinkFrames.on(o.station.itself(), batch)
	}
}

func (o *outpost) Accept(conn provider.Conn) provider.Sink {
	o.called()
	r := o.newRelay()
	r.conn = conn
	r.sink = hostAccept.on(o.station, r.card()).at(o.station.place)
	return r
}

func (o *outpost) RailsChanged() {
	o.called()
	hostRailsChanged.on(o.station, none{})
}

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

type polling struct{ Thorough, Batched bool }

type polled struct {
	Busy     bool
	Arrivals arrivals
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
	pollPort   = define("port.poll", func(_ call, o *outpost, p polling) (result polled) {
		o.batching = p.Batched
		result.Busy = o.port.Poll(p.Thorough)
		o.expireLanding()
		result.Arrivals, o.batch, o.batching = o.batch, nil, false
		return result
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
