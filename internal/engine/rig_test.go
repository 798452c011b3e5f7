package engine

import (
	"context"
	"crypto/rand"
	"log/slog"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/sys/sock"
	"github.com/weft-fabric/weft/providers/shm"
)

// A rig is endpoints on real shared memory that have no background goroutine and whose clock stands
// still. Nothing happens but what the test calls for, and no timer makes up for a slip.
type rig struct {
	t    *testing.T
	now  time.Duration
	ends []*Endpoint
}

// newRig returns each side of a conversation.
func newRig(t *testing.T) (r *rig, a, b *Peer) {
	r = &rig{t: t}
	a, b = r.connect(r.open(), r.open())
	return r, a, b
}

func (r *rig) open() *Endpoint {
	var secret address.Secret
	rand.Read(secret[:])
	waiter, err := sock.NewWaiter()
	require.NoError(r.t, err)
	log := slog.New(slog.DiscardHandler)
	e, err := open(Config{
		Providers:   []Candidate{{Provider: shm.Provider{DisableCMA: true}, Log: log}},
		PeerTimeout: 30 * time.Second, Linger: 5 * time.Second, UnmatchedBudget: 1 << 20, Log: log,
	}, secret, waiter, func() time.Duration { return r.now })
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		require.NoError(r.t, e.closePorts())
		waiter.Close()
	})
	r.ends = append(r.ends, e)
	return e
}

// connect also warms both sides up, since a first message takes no short cut.
func (r *rig) connect(from, to *Endpoint) (a, b *Peer) {
	a, err := from.Peer(address.Target{Address: to.Addr()})
	require.NoError(r.t, err)
	b, err = to.Peer(address.Target{Address: from.Addr()})
	require.NoError(r.t, err)
	var requests []Request
	for _, p := range []*Peer{a, b} {
		for range 8 {
			requests = append(requests, p.PostSend(0, 0, nil), p.expect(0, nil))
		}
	}
	r.succeed(requests...)
	return a, b
}

// settle lets all that can happen do so.
func (r *rig) settle() {
	for quiet := 0; quiet < 2; quiet++ {
		for _, e := range r.ends {
			if stepAlone(e) {
				quiet = -1
			}
		}
	}
}

func stepAlone(e *Endpoint) (busy bool) {
	e.lock()
	defer e.unlock()
	return e.step()
}

// outcome is Wait, for a request that must end with no help from the clock.
func (r *rig) outcome(request Request) (Status, error) {
	r.t.Helper()
	if request.pending() {
		r.settle()
	}
	require.False(r.t, request.pending(), "the request is stuck")
	if from, tag, length, size, data, ok := request.TryWait(); ok {
		return Status{from, tag, length, size, data}, nil
	}
	return request.Wait(r.t.Context())
}

func (r *rig) succeed(requests ...Request) {
	r.t.Helper()
	for _, request := range requests {
		_, err := r.outcome(request)
		require.NoError(r.t, err)
	}
}

func (p *Peer) expect(tag uint64, buf []byte) Request {
	return p.e.PostRecv(Selector{From: p, Tag: tag}, buf)
}

// brief returns a context that ends once a call has spun on it for a while. It counts
// looks and not time, so it ends at the same point however slowly the test runs.
func brief() context.Context { return &countdown{context.Background(), 10} }

type countdown struct {
	context.Context
	looks int
}

func (c *countdown) Err() error {
	c.looks--
	if c.looks < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

// sinkOf returns the conn whose first field c is.
func sinkOf(c *failover.Conn) *conn { return (*conn)(unsafe.Pointer(c)) }

// Recv takes the short cut if it can, as package fabric does.
func (e *Endpoint) Recv(ctx context.Context, s Selector, buf []byte) (Status, error) {
	if n, ok := e.TryRecv(ctx, s, buf); ok {
		return Status{From: s.From, Tag: s.Tag, Len: n, Size: n}, nil
	}
	return e.RecvAs(ctx, Foreground, s, buf)
}

// Wait puts the outcome together, as package fabric does.
func (r Request) Wait(ctx context.Context) (s Status, err error) {
	s.From, s.Tag, s.Len, s.Size, s.Data, err = r.WaitApart(ctx)
	return s, err
}
