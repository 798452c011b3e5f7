package fabrictest

import (
	"bytes"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A relay is the Sink of an outpost's Conn.
type relay struct {
	outpost *outpost
	conn    provider.Conn
	sink    handle[provider.Sink]

	loans    map[uint64][][]byte
	exposed  map[provider.Key]exposedBuffer
	reads    map[uint64]transfer
	landings landings[provider.Head]
}

type exposedBuffer struct{ buf, original []byte }

func (o *outpost) newRelay() *relay {
	return &relay{
		outpost: o, loans: map[uint64][][]byte{}, exposed: map[provider.Key]exposedBuffer{},
		reads: map[uint64]transfer{}, landings: landings[provider.Head]{},
	}
}

func (r *relay) card() connCard {
	card := connCard{ID: keep(r.outpost.call.trial, r)}
	_, card.Lends = r.conn.(provider.Lender)
	_, card.Reads = r.conn.(provider.Direct)
	_, card.Probes = r.conn.(provider.Prober)
	return card
}

// called returns the Sink in the near process, once it has had all that came before.
func (r *relay) called() handle[provider.Sink] {
	r.outpost.called()
	return r.sink
}

func (r *relay) Up()            { sinkUp.on(r.called(), none{}) }
func (r *relay) Writable()      { sinkWritable.on(r.called(), none{}) }
func (r *relay) Down(err error) { sinkDown.on(r.called(), outcome{err}) }

func (r *relay) Frame(head *provider.Head, body []byte) {
	before := frame{Head: *head, Body: bytes.Clone(body)}
	o := r.outpost
	o.expireLanding()
	if o.batch = append(o.batch, arrival{r.sink.id, before}); !o.batching {
		o.called()
	}
	if *head != before.Head || !bytes.Equal(body, before.Body) {
		o.call.flagf("a frame changed while Frame was running")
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

func (r *relay) CopyDone(token uint64, err error) {
	read := r.reads[token]
	delete(r.reads, token)
	sinkCopyDone.on(r.called(), readResult{token, outcome{err}, read.Near, r.outpost.call.giveBack(read.Buf)})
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

// A transfer is the arguments of Read or Write.
type transfer struct {
	Near  id[[]byte]
	Buf   content
	Key   provider.Key
	Token uint64
}

var (
	flushConn  = defineAction("conn.flush", func(_ call, r *relay, _ none) { r.conn.Flush() })
	probeConn  = define("conn.stuck", func(_ call, r *relay, _ none) bool { return r.conn.(provider.Prober).Stuck() })
	sendFrames = define("conn.send", func(_ call, r *relay, frames []frame) (taken int) {
		for _, f := range frames {
			sent := r.conn.Send(&f.Head, f.Body)
			scribble(f.Head[:])
			scribble(f.Body)
			if !sent {
				break
			}
			taken++
		}
		return taken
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
	startRead = defineAction("conn.read", func(_ call, r *relay, t transfer) {
		r.reads[t.Token] = t
		r.conn.(provider.Direct).Read(t.Buf, t.Key, t.Token)
	})
	startWrite = defineAction("conn.write", func(_ call, r *relay, t transfer) {
		r.reads[t.Token] = t
		r.conn.(provider.DirectWriter).Write(t.Buf, t.Key, t.Token)
	})
	recallRead = defineAction("conn.recall", func(_ call, r *relay, token uint64) { r.conn.(provider.Direct).Recall(token) })
)
