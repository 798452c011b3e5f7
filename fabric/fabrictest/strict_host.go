package fabrictest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A strictHost replaces the engine, in the process of its Port. It drives that exactly as
// the contract allows, and fails the test case at any call that the contract forbids.
type strictHost struct {
	waker
	t        *testCase
	port     provider.Port
	sinks    []*strictSink
	backlog  []*strictSink     // accepted, and not yet taken by a rule
	onAccept func(*strictSink) // runs inside Accept
	landing  *[]byte           // the body that Landing last returned, while the Port may use it
	closed   bool

	railChanges int

	polling atomic.Bool
	calls   int // from the provider, during this Poll

	asleep  bool
	armed   bool // at least once, so armedFD is known
	armedFD int
}

func openStrictHost(t *testCase, node provider.ID, rails []string) (*strictHost, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	t.ok(err, "eventfd")
	h := &strictHost{waker: waker{fd, os.NewFile(uintptr(fd), "eventfd")}, t: t, armedFD: -1}
	options := provider.Options{Node: node, Log: slog.New(slog.DiscardHandler), Rails: rails}
	_, _ = rand.Read(options.Endpoint[:]) // it never fails
	h.port, err = t.provider.Open(h, options)
	if err != nil {
		return nil, errors.Join(err, h.file.Close())
	}
	return h, nil
}

func (h *strictHost) close() {
	if h.closed {
		return
	}
	h.closed = true
	defer h.file.Close()
	for _, s := range h.sinks {
		s.close()
	}
	h.t.ok(h.port.Close(), "Port.Close")
}

// called records a call from the provider, and says whether it came at a legal time.
// If not, it may be on any goroutine, and the caller must touch nothing.
func (h *strictHost) called(method string) bool {
	if !h.polling.Load() {
		h.t.flagf("%s was called outside Poll", method)
		return false
	}
	h.calls++
	h.expireLanding()
	return true
}

// expireLanding moves the body elsewhere, so that bytes are missed if the provider
// writes them to a buffer that is no longer valid.
func (h *strictHost) expireLanding() {
	if h.landing != nil {
		*h.landing, h.landing = bytes.Clone(*h.landing), nil
	}
}

func (h *strictHost) Accept(conn provider.Conn) provider.Sink {
	s := newStrictSink(h)
	s.conn, s.up = conn, true
	if h.called("Accept") {
		h.sinks, h.backlog = append(h.sinks, s), append(h.backlog, s)
		if h.onAccept != nil {
			h.onAccept(s)
		}
	}
	return s
}

func (h *strictHost) RailsChanged() {
	if h.called("RailsChanged") {
		h.railChanges++
	}
}

// dial returns a connection that is down already if Dial failed at once.
func (h *strictHost) dial(local, remote provider.Rail) *strictSink {
	s := newStrictSink(h)
	s.conn, s.down = h.port.Dial(local, remote, s)
	if s.down == nil {
		h.sinks = append(h.sinks, s)
	}
	return s
}

func (h *strictHost) takeAccepted() *strictSink {
	oldest := h.backlog[0]
	h.backlog = h.backlog[1:]
	return oldest
}

func (h *strictHost) poll(thorough bool) (busy bool) {
	h.calls, h.asleep = 0, false
	h.polling.Store(true)
	busy = h.port.Poll(thorough)
	h.polling.Store(false)
	h.expireLanding()
	h.t.require(busy || h.calls == 0, "Poll reported events, yet said that it was not busy")
	return busy
}

func (h *strictHost) arm() {
	fd, idle := h.port.Arm()
	if idle {
		h.t.require(!h.armed || fd == h.armedFD, "Arm gave descriptor %d, and then %d", h.armedFD, fd)
		h.armed, h.armedFD = true, fd
	}
	h.asleep = idle
}

// step polls the port, and says whether to poll again at once. With sleeps set, it polls
// only when the provider has said that there is work.
func (h *strictHost) step(sleeps bool) bool {
	if !sleeps {
		return h.poll(false) || h.poll(true)
	}
	if h.asleep && !h.wait(h.armedFD, 0) {
		return false
	}
	h.clear()
	h.poll(true)
	h.arm()
	return true
}
