package fabrictest

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

// A resident is a party as its own process sees it.
type resident struct {
	*fabric.Endpoint
	spy         *spy
	log, frames logBook

	mu    sync.Mutex // guards peers
	peers map[*fabric.Peer]peerCard
}

// A peerCard introduces a Peer. One Peer always has the same card.
type peerCard struct {
	ID   id[*fabric.Peer]
	Name string
}

func (r *resident) introduce(t *trial, p *fabric.Peer) peerCard {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.peers[p]; !known && p != nil {
		r.peers[p] = peerCard{keep(t, p), p.String()}
	}
	return r.peers[p]
}

// A setup is how a party is opened.
type setup struct {
	PeerTimeout, Linger time.Duration
	UnmatchedBudget     int
	Faulty              id[*Faulty] // in the near process
	Mortal              bool        // that Faulty may wrap a lossless provider
	Tapped              bool
}

// A residentCard introduces a new resident.
type residentCard struct {
	ID     id[*resident]
	Token  string
	Traits provider.Traits
	Rails  []provider.Rail
}

var openEndpoint = define("open", func(c call, _ none, s setup) answer[residentCard] {
	r := &resident{spy: &spy{Provider: c.provider}, peers: map[*fabric.Peer]peerCard{}}
	switch {
	case s.Faulty != 0 && c.caller.remote:
		r.spy.Provider = faultyProvider{c.provider, farNetwork{s.Faulty.at(c.caller)}, s.Mortal}
	case s.Faulty != 0:
		r.spy.Provider = s.Faulty.in(c.trial)
	case s.Tapped:
		r.spy.Provider = wiretap{c.provider, &r.frames}
	}
	var err error
	r.Endpoint, err = fabric.Open(fabric.Config{
		Provider:        c.provider.Name(),
		Providers:       []provider.Provider{r.spy},
		EFAShmTransfer:  new(false),        // or shm would carry the traffic
		MaxRails:        provider.MaxRails, // whatever the environment says
		PeerTimeout:     s.PeerTimeout,
		Linger:          s.Linger,
		UnmatchedBudget: s.UnmatchedBudget,
		Logger:          slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	if err != nil {
		return answerOf(residentCard{}, err)
	}
	return answerOf(residentCard{keep(c.trial, r), r.Addr().Token(), r.spy.traits, r.spy.rails}, nil)
})

// meeting makes a procedure of a call that gives a Peer.
func meeting(name string, meet func(*fabric.Endpoint, context.Context, fabric.Addr) (*fabric.Peer, error)) procedure[*resident, string, answer[peerCard]] {
	return define(name, func(c call, r *resident, token string) answer[peerCard] {
		addr, _ := fabric.ParseAddr(token) // Accept has none, and the others refuse a zero Addr
		p, err := meet(r.Endpoint, c.ctx, addr)
		return answerOf(r.introduce(c.trial, p), err)
	})
}

var (
	connectPeer = meeting("connect", (*fabric.Endpoint).Connect)
	lazyPeer    = meeting("peer", func(e *fabric.Endpoint, _ context.Context, addr fabric.Addr) (*fabric.Peer, error) {
		return e.Peer(addr)
	})
	acceptPeer = meeting("accept", func(e *fabric.Endpoint, ctx context.Context, _ fabric.Addr) (*fabric.Peer, error) {
		return e.Accept(ctx)
	})

	closeEndpoint = define("close", func(_ call, r *resident, _ none) outcome { return outcome{r.Close()} })
	readLog       = define("log", func(_ call, r *resident, _ none) lines { return r.log.read() })
	readWiretap   = define("wiretap", func(_ call, r *resident, _ none) lines { return r.frames.read() })
	countPolls    = define("polls", func(_ call, r *resident, _ none) int64 { return r.spy.polls.Load() })
	freeze        = defineAction("freeze", func(_ call, r *resident, _ none) { r.spy.stopper.Lock() })
	thaw          = defineAction("thaw", func(_ call, r *resident, _ none) { r.spy.stopper.Unlock() })
)

// The rest of this file gives a party the methods of its Endpoint.

func (p *party) Addr() fabric.Addr { return p.addr }

func (p *party) Connect(ctx context.Context, addr fabric.Addr) (peer, error) {
	return p.met(connectPeer.on(p.within(ctx), addr.Token()))
}

func (p *party) Peer(addr fabric.Addr) (peer, error) {
	return p.met(lazyPeer.on(p.handle, addr.Token()))
}

func (p *party) Accept(ctx context.Context) (peer, error) {
	return p.met(acceptPeer.on(p.within(ctx), ""))
}

func (p *party) met(a answer[peerCard]) (peer, error) { return a.Value.of(p.handle), a.Outcome.err }

func (p *party) Close() error { return closeEndpoint.on(p.handle, none{}).err }

func (p *party) Space(name string) space { return space{p.handle, name} }

func (p *party) Recv(ctx context.Context, m match, buf []byte) (status, error) {
	return p.Space("").Recv(ctx, m, buf)
}

func (p *party) PostRecv(m match, buf []byte) request { return p.Space("").PostRecv(m, buf) }

func (p *party) Peek(m match) (status, bool) { return p.Space("").Peek(m) }

func (p *party) Claim(ctx context.Context, m match) (message, error) {
	return p.Space("").Claim(ctx, m)
}
