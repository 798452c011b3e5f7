package fabricnet

import (
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestMain(m *testing.M) {
	lab.Serve()
	os.Setenv("FI_TCP_IFACE", "lo") // for the examples
	os.Exit(m.Run())
}

const (
	kib, mib = 1 << 10, 1 << 20

	service = "test"

	// moment is a deadline for a call that must block.
	moment = 20 * time.Millisecond
)

// A rig is two endpoints, the second of which listens.
type rig struct {
	t              *testing.T
	client, server *fabric.Endpoint
	listener       net.Listener
}

func open(t *testing.T, config fabric.Config) *fabric.Endpoint {
	t.Helper()
	e, err := fabric.Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { e.Close() })
	return e
}

func newRig(t *testing.T, config fabric.Config) rig {
	t.Helper()
	return rigOf(t, open(t, config), open(t, config))
}

func rigOf(t *testing.T, client, server *fabric.Endpoint) rig {
	t.Helper()
	listener, err := Listen(server, service)
	require.NoError(t, err)
	return rig{t, client, server, listener}
}

var onShm = fabric.Config{Provider: "shm"}

// onEachMedium runs a test on shm, on tcp, and within one endpoint.
func onEachMedium(t *testing.T, test func(*testing.T, rig)) {
	betweenEndpoints(t, test)
	t.Run("self", func(t *testing.T) {
		e := open(t, onShm)
		test(t, rigOf(t, e, e))
	})
}

func betweenEndpoints(t *testing.T, test func(*testing.T, rig)) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) { test(t, newRig(t, fabric.Config{Provider: provider})) })
	}
}

func (r rig) dial() (net.Conn, error) { return Dial(r.t.Context(), r.client, r.server.Addr(), service) }

// pair returns both ends of a new stream, with deadlines that only a hang reaches.
func (r rig) pair() (dialed, accepted *Conn) {
	r.t.Helper()
	a, err := r.dial()
	require.NoError(r.t, err)
	b, err := r.listener.Accept()
	require.NoError(r.t, err)
	require.NoError(r.t, a.SetDeadline(never()))
	require.NoError(r.t, b.SetDeadline(never()))
	return a.(*Conn), b.(*Conn)
}

func never() time.Time { return time.Now().Add(lab.Patience) }

// awaitNoMessages waits until no endpoint holds a message in any space.
func (r rig) awaitNoMessages() {
	r.t.Helper()
	lab.Await(r.t, "empty spaces", func() bool {
		for _, e := range []*fabric.Endpoint{r.client, r.server} {
			s := spacesOf(e)
			for _, space := range []fabric.Space{s.hellos, s.opens, s.streams} {
				if _, waiting := space.Peek(fabric.Match{Ignore: fabric.AnyTag}); waiting {
					return false
				}
			}
		}
		return true
	})
}

// streamCount is how many streams an endpoint remembers.
func streamCount(e *fabric.Endpoint) (n int) {
	m := muxOf(e)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.sessions {
		s.mu.Lock()
		n += len(s.conns)
		s.mu.Unlock()
	}
	return n
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

type outcome struct {
	n   int
	err error
}

// start runs a Read or a Write in the background.
func start(call func([]byte) (int, error), p []byte) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		n, err := call(p)
		done <- outcome{n, err}
	}()
	return done
}

// blocked is start for a call that must not return yet.
func blocked(t *testing.T, call func([]byte) (int, error), p []byte) <-chan outcome {
	t.Helper()
	done := start(call, p)
	stillBlocked(t, done)
	return done
}

func stillBlocked(t *testing.T, done <-chan outcome) {
	t.Helper()
	select {
	case o := <-done:
		t.Fatalf("the call returned %d, %v", o.n, o.err)
	case <-time.After(moment):
	}
}

func write(t *testing.T, c net.Conn, data []byte) {
	t.Helper()
	n, err := c.Write(data)
	require.NoError(t, err)
	require.Equal(t, len(data), n)
}

func expect(t *testing.T, c net.Conn, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(c, got)
	require.NoError(t, err)
	require.True(t, string(got) == string(want), "the bytes differ")
}

func expectEOF(t *testing.T, c net.Conn) {
	t.Helper()
	n, err := c.Read(make([]byte, 1))
	require.Zero(t, n)
	require.Equal(t, io.EOF, err)
}

// writeUntilFailure returns the error that a stream's Writes end with.
func writeUntilFailure(c net.Conn) (err error) {
	for data := make([]byte, kib); err == nil; {
		_, err = c.Write(data)
	}
	return err
}
