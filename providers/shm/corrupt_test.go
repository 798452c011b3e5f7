package shm

import (
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A recorder is the Host and the Sink of a port with one connection.
type recorder struct {
	provider.Sink // the methods that shm never calls
	port          *port
	conn          *conn
	up            bool
	frames, reads int
	readErr, down error
	woken         atomic.Bool
}

func (r *recorder) Accept(c provider.Conn) provider.Sink {
	r.conn, _ = c.(*conn)
	return r
}
func (r *recorder) RailsChanged()                {}
func (r *recorder) Wake()                        { r.woken.Store(true) }
func (r *recorder) Up()                          { r.up = true }
func (r *recorder) Writable()                    {}
func (r *recorder) Frame(*provider.Head, []byte) { r.frames++ }
func (r *recorder) Down(err error)               { r.down = err }
func (r *recorder) CopyDone(_ uint64, err error) { r.reads, r.readErr = r.reads+1, err }

func openRecorder(t *testing.T) *recorder {
	r := new(recorder)
	var id provider.ID
	for i := range id {
		id[i] = byte(rand.Uint32())
	}
	opened, err := Provider{}.Open(r, provider.Options{Endpoint: id, Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, opened.Close()) })
	r.port, _ = opened.(*port)
	return r
}

func pollUntil(t *testing.T, done func() bool, sides ...*recorder) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !done(); {
		require.True(t, time.Now().Before(deadline), "timed out")
		for _, side := range sides {
			side.port.Poll(true)
		}
	}
}

func connectRecorders(t *testing.T) (a, b *recorder) {
	a, b = openRecorder(t), openRecorder(t)
	a.dial(t, b.port.Rails()[0].Addr)
	pollUntil(t, func() bool { return a.up }, a, b)
	return a, b
}

func TestACorruptRingIsAnError(t *testing.T) {
	for _, word := range []uint32{1<<markShift | uint32(maxForm+1), 3 << markShift, 17} {
		a, b := connectRecorders(t)
		wordAt(a.conn.out.ring, 0).Store(word)
		pollUntil(t, func() bool { return b.down != nil }, b)
		assert.ErrorIs(t, b.down, provider.ErrCorrupt)
		assert.Zero(t, b.frames)
	}
}

func TestACorruptReadPositionIsAnError(t *testing.T) {
	a, b := connectRecorders(t)
	b.conn.in.linesRead.Store(1 << 40)
	for a.conn.Send(new(provider.Head), nil) {
		require.Less(t, a.conn.out.lines, uint64(ringLines))
	}
	pollUntil(t, func() bool { return a.down != nil }, a)
	assert.ErrorIs(t, a.down, provider.ErrCorrupt)
}

// Whatever is scribbled over the shared memory in mid-copy, nothing outside the
// buffers is touched, and closing ends the read.
func TestScribbledMemoryHarmsNothing(t *testing.T) {
	const size = 1 << 20
	for seed := range 40 {
		a, b := connectRecorders(t)
		guarded := make([]byte, 3*size)
		src := make([]byte, size)
		for i := range src {
			src[i] = 1
		}
		key, ok := a.conn.Expose(src)
		if !ok {
			key = provider.Key{} // the kernel allows no direct copies, so the read just fails
		}
		b.conn.Read(guarded[size:2*size], key, 1)
		b.port.Poll(true)

		rng := rand.NewChaCha8([32]byte{byte(seed)})
		_, _ = rng.Read(a.conn.segment.bytes[:1<<(8+seed%12)])
		_, _ = rng.Read(a.port.doorbell.bytes)
		for range 20 {
			a.conn.Send(new(provider.Head), src[:2000])
			a.port.Poll(true)
			b.port.Poll(true)
		}
		a.conn.Close()
		b.conn.Close()
		pollUntil(t, func() bool { return b.reads == 1 }, a, b)
		require.NotContains(t, string(guarded[:size])+string(guarded[2*size:]), "\x01", "seed %d", seed)
	}
}

func TestMemoryThatCouldBeTruncatedIsRefused(t *testing.T) {
	m, sealed, err := create[doorbell]("weft-test")
	require.NoError(t, err)
	defer m.detach()
	defer func() { assert.NoError(t, unix.Close(sealed)) }()
	assert.ErrorIs(t, unix.Ftruncate(sealed, 0), unix.EPERM)
	_, err = attach[segment](sealed)
	assert.ErrorContains(t, err, "right size")

	unsealed, err := unix.MemfdCreate("weft-test", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	defer func() { assert.NoError(t, unix.Close(unsealed)) }()
	require.NoError(t, unix.Ftruncate(unsealed, int64(len(m.bytes))))
	_, err = attach[doorbell](unsealed)
	assert.ErrorContains(t, err, "not a sealed memfd")
}

// A body that looks like the next lap's word must never be taken for one.
func TestOldBodiesNeverLookReady(t *testing.T) {
	a, b := connectRecorders(t)
	rng := rand.New(rand.NewPCG(1, 0))
	body := make([]byte, 2*maxInline)
	for sent := 1; sent <= 20*ringLines; sent++ {
		for i := 3; i < len(body); i += 4 {
			body[i] = byte(markFor(a.conn.out.lines+ringLines) << (markShift - 24))
		}
		require.True(t, a.conn.Send(new(provider.Head), body[:rng.IntN(len(body)>>rng.IntN(6))]))
		b.port.Poll(false)
		if rng.IntN(8) == 0 {
			a.conn.Flush()
			b.conn.drain()
			require.Equal(t, sent, b.frames)
		}
		require.NoError(t, b.down)
	}
}
