package lab

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric"
)

// A Rank is a process as one of its roles sees it.
type Rank struct {
	*rankState
	step func()
}

// rankState is what the roles of one process share.
type rankState struct {
	received atomic.Int64

	mu       sync.Mutex // guards the rest
	endpoint *fabric.Endpoint
	peers    map[string]*fabric.Peer // by token
	changes  []Path
	meters   map[int]*meter // by stream
}

// Step tells the parent that the role has got this far; see [Call.AwaitStep].
func (r *Rank) Step() { r.step() }

// Endpoint returns the endpoint that the process opened last.
func (r *Rank) Endpoint() *fabric.Endpoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.endpoint
}

// Peer returns the peer with this token, without connecting. It is the same one
// even after it has ended, so that no test mistakes a new conversation for a
// resumed one. A bad token is a bug in the test, and panics.
func (r *Rank) Peer(token string) *fabric.Peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.peers[token] == nil {
		addr, err := fabric.ParseAddr(token)
		if err == nil {
			r.peers[token], err = r.endpoint.Peer(addr)
		}
		if err != nil {
			panic(err)
		}
	}
	return r.peers[token]
}

// Open opens an endpoint with the settings in the process's environment.
func (p *Process) Open() {
	p.t.Helper()
	p.Token = open.Run(p, None{})
}

var open = NewRole("open", func(_ context.Context, r *Rank, _ None) (string, error) {
	endpoint, err := fabric.Open(fabric.Config{})
	if err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endpoint, r.peers, r.meters, r.changes = endpoint, map[string]*fabric.Peer{}, map[int]*meter{}, nil
	go r.record(endpoint.WatchPaths(context.Background()))
	return endpoint.Addr().Token(), nil
})

// Close closes the process's endpoint.
func (p *Process) Close() error {
	p.t.Helper()
	return closeEndpoint.Start(p, None{}).Err()
}

var closeEndpoint = NewTask("close", func(_ context.Context, r *Rank, _ None) error {
	return r.Endpoint().Close()
})

// Connect connects to another process by its token, afresh if their Peer had ended.
func (p *Process) Connect(to *Process) error {
	p.t.Helper()
	return p.ConnectAt(to.Token, to)
}

// ConnectAt connects to an address, at which it expects to find a process, or
// nobody if that is nil.
func (p *Process) ConnectAt(addr string, to *Process) error {
	p.t.Helper()
	if to == nil {
		return connect.Start(p, destination{Addr: addr}).Err()
	}
	if err := connect.Start(p, destination{addr, to.Token}).Err(); err != nil {
		return err
	}
	return renewPeer.Start(to, p.Token).Err()
}

type destination struct{ Addr, Token string }

var connect = NewTask("connect", func(ctx context.Context, r *Rank, to destination) error {
	addr, err := fabric.ParseAddr(to.Addr)
	if err != nil {
		return err
	}
	peer, err := r.Endpoint().Connect(ctx, addr)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.peers[to.Token] = peer
	return nil
})

var renewPeer = NewTask("renew peer", func(_ context.Context, r *Rank, token string) error {
	r.mu.Lock()
	delete(r.peers, token)
	r.mu.Unlock()
	r.Peer(token)
	return nil
})
