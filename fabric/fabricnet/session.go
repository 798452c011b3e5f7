package fabricnet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/engine"
)

const (
	// drainDelay leaves a busy reader time to come back for its own messages, and limits the
	// drain goroutine to one wake-up in that time.
	drainDelay = 2 * time.Millisecond

	// drainTimeout bounds the drain goroutine's wait for one message. If that is withdrawn,
	// its copy may be queued behind others that cannot come until some are drained.
	drainTimeout = 50 * time.Millisecond
)

// A session is the streams between this endpoint and one peer. It has two
// goroutines, which end with the peer. They are its own because a peer that has
// stopped can hold them up.
type session struct {
	spaces
	mux     *mux
	peer    *fabric.Peer
	greeted atomic.Bool // the peer is known to have a session too

	mu     sync.Mutex // guards what follows
	conns  map[streamID]*Conn
	nextID streamID
}

func (s *session) inner() *engine.Peer { return (*engine.Peer)(s.peer) }

// report returns an error that is on its way to the program. If that is the peer's end,
// closing the endpoint need not repeat it.
func (s *session) report(err error) error {
	if isPeerEnd(err) {
		_ = s.peer.Err()
	}
	return err
}

func isPeerEnd(err error) bool {
	return errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrPeerClosed)
}

// drain keeps the streams space empty. Messages left there would use up the endpoint's
// unmatched budget, and so let stalled streams starve the others.
func (s *session) drain() {
	all := fabric.Match{From: s.peer, Ignore: fabric.AnyTag}
	for {
		if _, err := s.streams.Probe(context.Background(), all); err != nil {
			return
		}
		time.Sleep(drainDelay)
		for more := true; more; {
			oldest, waiting := s.streams.Peek(all)
			more = waiting && s.drainOne(oldest.Tag)
		}
	}
}

// drainOne receives the oldest message for one half of a stream, unless a caller is about
// to.
func (s *session) drainOne(tag fabric.Tag) bool {
	id, k, _ := parseTag(tag)
	s.mu.Lock()
	c := s.conns[id]
	s.mu.Unlock()
	switch {
	case c == nil: // closed at this end
		takeWaiting(s.streams, match(s.peer, tag))
		return true
	case k >= forWriter:
		return c.writer.drain()
	default:
		return c.reader.drain()
	}
}

// addDialed makes a stream whose reader is locked, for the dial to get its answer.
func (s *session) addDialed(service string) (*Conn, refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= maxStreams {
		return nil, tooManyStreams
	}
	for s.conns[s.nextID] != nil { // only after two billion streams
		s.nextID += 2
	}
	c := newConn(s, s.nextID, service)
	c.reader.tryLock()
	s.conns[c.id], s.nextID = c, s.nextID+2
	return c, notRefused
}

// addAccepted makes the stream that the peer asks for.
func (s *session) addAccepted(id streamID, service string) (*Conn, refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.conns[id] != nil:
		return nil, malformed
	case len(s.conns) >= maxStreams:
		return nil, tooManyStreams
	}
	s.conns[id] = newConn(s, id, service)
	return s.conns[id], notRefused
}

func (s *session) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c.id)
}
