// Package rdmatest drives an RDMA provider without the engine, for the tests that
// verbs and efa have in common.
package rdmatest

import (
	"crypto/rand"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

const timeout = 20 * time.Second

// A Host is an open port, and the Host and Sink of all that happens on it.
type Host struct {
	provider.Sink // for the events that no test expects
	provider.Port
	t     testing.TB
	conns []*End

	RailChanges int
	Accepted    *End // the latest
}

// An End is one end of a connection.
type End struct {
	provider.Sink // likewise
	provider.Conn
	IsUp          bool
	Frames, Reads int
	Err, ReadErr  error // from Down, and from the latest CopyDone
	closed        bool
}

// Open opens a port until the test ends. It logs to log, unless that is nil.
func Open(t testing.TB, p provider.Provider, log *slog.Logger) *Host {
	s := &Host{t: t}
	options := provider.Options{Log: log}
	if log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	_, _ = rand.Read(options.Endpoint[:]) // it never fails
	var err error
	s.Port, err = p.Open(s, options)
	require.NoError(t, err)
	t.Cleanup(s.Shutdown)
	return s
}

// Shutdown closes the connections and then the port, unless it has done so.
func (s *Host) Shutdown() {
	if s.Port == nil {
		return
	}
	for _, e := range s.conns {
		e.Close()
	}
	require.NoError(s.t, s.Close())
	s.Port = nil
}

// Await polls this host and the others until something holds.
func (s *Host) Await(what string, holds func() bool, others ...*Host) {
	for start := time.Now(); !holds(); {
		busy := s.Poll(true)
		for _, other := range others {
			busy = other.Poll(true) || busy
		}
		if time.Since(start) > timeout {
			s.t.Fatal("gave up waiting for " + what)
		}
		if !busy {
			time.Sleep(100 * time.Microsecond)
		}
	}
}

// Call starts a connection from the first rail.
func (s *Host) Call(remote provider.Rail) *End {
	e := new(End)
	var err error
	e.Conn, err = s.Dial(s.Rails()[0], remote, e)
	require.NoError(s.t, err)
	s.conns = append(s.conns, e)
	return e
}

// Try dials, and returns why that failed.
func (s *Host) Try(remote provider.Rail, others ...*Host) error {
	e := s.Call(remote)
	s.Await("Up or Down", func() bool { return e.IsUp || e.Err != nil }, others...)
	return e.Err
}

// Connect returns both ends of a new connection between the first rails.
func (s *Host) Connect(to *Host) (dialled, accepted *End) {
	to.Accepted = nil
	dialled = s.Call(to.Rails()[0])
	s.Await("a connection", func() bool { return dialled.IsUp && to.Accepted != nil || dialled.Err != nil }, to)
	require.NoError(s.t, dialled.Err)
	return dialled, to.Accepted
}

// Accept implements [provider.Host].
func (s *Host) Accept(c provider.Conn) provider.Sink {
	s.Accepted = &End{Conn: c, IsUp: true}
	s.conns = append(s.conns, s.Accepted)
	return s.Accepted
}

// RailsChanged implements [provider.Host].
func (s *Host) RailsChanged() { s.RailChanges++ }

// Wake implements [provider.Host].
func (*Host) Wake() {}

// Close closes the Conn, unless it has done so.
func (e *End) Close() {
	if !e.closed {
		e.closed = true
		e.Conn.Close()
	}
}

// Up implements [provider.Sink].
func (e *End) Up() { e.IsUp = true }

// Frame implements [provider.Sink].
func (e *End) Frame(*provider.Head, []byte) { e.Frames++ }

// Writable implements [provider.Sink].
func (*End) Writable() {}

// Down implements [provider.Sink].
func (e *End) Down(err error) { e.Err = err }

// CopyDone implements [provider.Sink].
func (e *End) CopyDone(_ uint64, err error) { e.Reads, e.ReadErr = e.Reads+1, err }
