package fabrictest

import (
	"context"
	"log/slog"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

// A localEndpoint is the part of an endpoint that is in its own process.
type localEndpoint struct {
	*fabric.Endpoint
	monitor *monitor
	log     logBuffer
}

type endpointConfig struct {
	PeerTimeout, Linger time.Duration
	UnmatchedBudget     int
	Faulty              handle[*Faulty] // in the near process
	AllowLossless       bool            // as in that Faulty
	RecordFrames        bool
}

type openedEndpoint struct {
	Endpoint handle[*localEndpoint]
	Token    string
	Traits   provider.Traits
	Rails    []provider.Rail
}

var openEndpoint = remote(func(p process, c endpointConfig) (_ openedEndpoint, err error) {
	inner := p.t.provider
	e := &localEndpoint{monitor: &monitor{Provider: inner}}
	switch {
	case c.Faulty.id != 0 && c.Faulty.remote():
		e.monitor.Provider = faultyProvider{inner, remoteNetwork{c.Faulty}, c.AllowLossless}
	case c.Faulty.id != 0:
		e.monitor.Provider = c.Faulty.local()
	case c.RecordFrames:
		e.monitor.frames = new(logBuffer)
	}
	e.Endpoint, err = fabric.Open(fabric.Config{
		Provider:        inner.Name(),
		Providers:       []provider.Provider{e.monitor},
		EFAShmTransfer:  new(false),        // or shm would carry the traffic
		MaxRails:        provider.MaxRails, // whatever the environment says
		PeerTimeout:     c.PeerTimeout,
		Linger:          c.Linger,
		UnmatchedBudget: c.UnmatchedBudget,
		Logger:          slog.New(slog.NewTextHandler(&e.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	if err != nil {
		return openedEndpoint{}, err
	}
	return openedEndpoint{store(p.t, e), e.Addr().Token(), e.monitor.traits, e.monitor.rails}, nil
})

func (p *endpoint) Addr() fabric.Addr       { return p.addr }
func (p *endpoint) Space(name string) space { return endpointSpace(p.handle, name) }

func (p *endpoint) Peer(addr fabric.Addr) (peer, error) { return endpointPeer(p.handle, addr.Token()) }

func (p *endpoint) Accept(ctx context.Context) (peer, error) { return endpointAccept(p.handle, ctx) }
func (p *endpoint) Close() error                             { return endpointClose(p.handle) }

func (p *endpoint) Connect(ctx context.Context, addr fabric.Addr) (peer, error) {
	return endpointConnect(p.handle, ctx, addr.Token())
}

var (
	endpointSpace = remote(func(e handle[*localEndpoint], name string) space { return space{store(e.t, e.local().Space(name))} })
	endpointClose = remote(func(e handle[*localEndpoint]) error { return e.local().Close() })
	endpointPeer  = remote(func(e handle[*localEndpoint], token string) (peer, error) {
		return e.t.peerOf(e.local().Peer(e.t.parseAddr(token)))
	})
	endpointAccept = remote(func(e handle[*localEndpoint], ctx context.Context) (peer, error) {
		return e.t.peerOf(e.local().Accept(ctx))
	})
	endpointConnect = remote(func(e handle[*localEndpoint], ctx context.Context, token string) (peer, error) {
		return e.t.peerOf(e.local().Connect(ctx, e.t.parseAddr(token)))
	})

	logTail        = bestEffort(func(e handle[*localEndpoint]) string { return e.local().log.tail() })
	readLog        = remote(func(e handle[*localEndpoint]) string { return e.local().log.String() })
	readFrames     = remote(func(e handle[*localEndpoint]) string { return e.local().monitor.frames.String() })
	countPolls     = remote(func(e handle[*localEndpoint]) int64 { return e.local().monitor.polls.Load() })
	pauseEndpoint  = remote(func(e handle[*localEndpoint]) { e.local().monitor.paused.Lock() })
	resumeEndpoint = remote(func(e handle[*localEndpoint]) { e.local().monitor.paused.Unlock() })
)
