package fabricnet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

func TestServicesAreSeparate(t *testing.T) {
	r := newRig(t, onShm)
	name := strings.Repeat("\x00é", maxService/3)
	other, err := Listen(r.server, name)
	require.NoError(t, err)
	a, err := Dial(t.Context(), r.client, r.server.Addr(), name)
	require.NoError(t, err)
	c, d := r.pair()
	b, err := other.Accept()
	require.NoError(t, err)

	write(t, a, []byte("one"))
	write(t, c, []byte("two"))
	_, seen := r.server.Peek(fabric.Match{Ignore: fabric.AnyTag})
	assert.False(t, seen, "by the program's own wildcard")
	expect(t, d, []byte("two"))
	expect(t, b, []byte("one"))
}

func TestBothEndpointsMayListenAndDial(t *testing.T) {
	r := newRig(t, onShm)
	a, b := r.pair()
	c, d := rigOf(t, r.server, r.client).pair()
	for i, end := range []*Conn{a, b, c, d} {
		write(t, end, []byte{byte(i)})
	}
	for i, end := range []*Conn{b, a, d, c} {
		expect(t, end, []byte{byte(i)})
	}
}

func TestADialByHostAndPort(t *testing.T) {
	at := testenv.HostPort()
	const key = "a key that only this test knows"
	r := rigOf(t, open(t, fabric.Config{Provider: "tcp", Key: key}), open(t, fabric.Config{Provider: "tcp", Key: key, Listen: at}))
	addr, err := fabric.ParseAddr(at)
	require.NoError(t, err)
	c, err := Dial(t.Context(), r.client, addr, service)
	require.NoError(t, err)
	assert.Equal(t, r.listener.Addr(), c.RemoteAddr())
}

func TestBadArguments(t *testing.T) {
	r := newRig(t, onShm)
	for name, want := range map[string]string{"": "needs a name", strings.Repeat("x", 256): "has 256 bytes, and may have 255"} {
		_, err := Listen(r.server, name)
		assert.ErrorContains(t, err, want)
		_, err = Dial(t.Context(), r.client, r.server.Addr(), name)
		assert.ErrorContains(t, err, want)
	}
	_, err := Dial(t.Context(), r.client, fabric.Addr{}, service)
	assert.ErrorContains(t, err, "the Addr is zero")
	_, err = Listen(r.server, service)
	assert.ErrorIs(t, err, syscall.EADDRINUSE)
}

func TestADialToNobodyIsRefused(t *testing.T) {
	onEachMedium(t, func(t *testing.T, r rig) {
		_, err := Dial(t.Context(), r.client, r.server.Addr(), "another")
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
		assert.ErrorContains(t, err, "nobody listens")

		require.NoError(t, r.listener.Close())
		_, err = r.dial()
		assert.ErrorContains(t, err, "nobody listens")
		assert.Zero(t, streamCount(r.client))

		rigOf(t, r.client, r.server).pair() // the name is free again
	})
}

func TestADialToAnEndpointThatHasNeverListened(t *testing.T) {
	t.Parallel()
	r := rig{t: t, client: open(t, onShm), server: open(t, onShm)}
	ctx, cancel := context.WithTimeout(t.Context(), moment)
	defer cancel()
	_, err := Dial(ctx, r.client, r.server.Addr(), service)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.True(t, os.IsTimeout(err))

	began := time.Now()
	_, err = r.dial()
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	assert.ErrorContains(t, err, "never listened")
	assert.GreaterOrEqual(t, time.Since(began), helloTimeout)
	r.awaitNoMessages()
}

func TestADialMayComeBeforeTheFirstListen(t *testing.T) {
	r := rig{t: t, client: open(t, onShm), server: open(t, onShm)}
	dialing := blocked(t, func([]byte) (int, error) {
		_, err := r.dial()
		return 0, err
	}, nil)
	rigOf(t, r.client, r.server)
	assert.NoError(t, (<-dialing).err)
}

func TestAnAbandonedDialLeavesNothingOpen(t *testing.T) {
	r := newRig(t, onShm)
	a, b := r.pair()
	a.Close()
	b.Close()

	l := r.listener.(*listener)
	l.mu.Lock() // so that the answer is late
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		_, err := Dial(ctx, r.client, r.server.Addr(), service)
		failed <- err
	}()
	lab.Await(t, "the request", func() bool { return streamCount(r.client) == 1 })
	cancel()
	assert.ErrorIs(t, <-failed, context.Canceled)
	l.mu.Unlock()

	orphan, err := l.Accept()
	require.NoError(t, err)
	assert.ErrorIs(t, (<-start(orphan.Read, make([]byte, 1))).err, syscall.ECONNRESET)
	lab.Await(t, "no streams", func() bool { return streamCount(r.client) == 0 })
}

func TestTheBacklogIsBoundedAndClosingResetsIt(t *testing.T) {
	r := newRig(t, onShm)
	kept, keptEnd := r.pair()
	var last net.Conn
	for range maxBacklog {
		var err error
		last, err = r.dial()
		require.NoError(t, err)
	}
	_, err := r.dial()
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	assert.ErrorContains(t, err, "4096 streams already wait")
	_, err = r.listener.Accept()
	require.NoError(t, err)
	_, err = r.dial()
	require.NoError(t, err)

	require.NoError(t, r.listener.Close())
	assert.ErrorIs(t, (<-start(last.Read, make([]byte, 1))).err, syscall.ECONNRESET)
	assert.Equal(t, 2, streamCount(r.server))
	write(t, kept, []byte("accepted in time"))
	expect(t, keptEnd, []byte("accepted in time"))
}

func TestStreamsPastTheLimitAreRefusedAtEitherEnd(t *testing.T) {
	r := newRig(t, onShm)
	a, b := r.pair()
	for _, full := range []*Conn{a, b} {
		s := full.session
		s.mu.Lock()
		open := maps.Clone(s.conns)
		for id := streamID(1 << 30); len(s.conns) < maxStreams-1; id++ {
			s.conns[id] = full // which stands in for so many streams
		}
		s.mu.Unlock()

		last, lastEnd := r.pair()
		_, err := r.dial()
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
		assert.ErrorContains(t, err, "65536 streams open already")
		require.NoError(t, errors.Join(last.Close(), lastEnd.Close()))
		r.pair()

		s.mu.Lock()
		s.conns = open
		s.mu.Unlock()
	}
	write(t, a, []byte("unharmed"))
	expect(t, b, []byte("unharmed"))
}

func TestClosingEndsAccept(t *testing.T) {
	for name, closer := range map[string]func(rig) error{
		"listener": func(r rig) error { return r.listener.Close() },
		"endpoint": func(r rig) error { return r.server.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, onShm)
			accepting := blocked(t, func([]byte) (int, error) {
				_, err := r.listener.Accept()
				return 0, err
			}, nil)
			require.NoError(t, closer(r))
			assert.ErrorIs(t, (<-accepting).err, net.ErrClosed)
			assert.ErrorIs(t, r.listener.Close(), net.ErrClosed)
		})
	}
}

func TestAClosedEndpointNeitherListensNorDials(t *testing.T) {
	r := newRig(t, onShm)
	require.NoError(t, r.client.Close())
	_, err := Listen(r.client, service)
	assert.ErrorIs(t, err, fabric.ErrClosed)
	_, err = r.dial()
	assert.ErrorIs(t, err, fabric.ErrClosed)
}

func TestAddressesNameBothEndsAndShowNoSecret(t *testing.T) {
	r := newRig(t, onShm)
	a, b := r.pair()
	assert.Equal(t, a.LocalAddr(), b.RemoteAddr())
	assert.Equal(t, a.RemoteAddr(), b.LocalAddr())
	assert.Equal(t, r.listener.Addr(), b.LocalAddr())
	assert.Equal(t, "weft", a.RemoteAddr().Network())
	assert.Equal(t, r.server.Addr().String()+":test", a.RemoteAddr().String())

	_, refusal := Dial(t.Context(), r.client, r.server.Addr(), "another")
	a.Close()
	for _, shown := range []any{a.LocalAddr(), a.RemoteAddr(), refusal, a.Close()} {
		assert.NotContains(t, fmt.Sprintf("%v %+v %#v", shown, shown, shown), "weft1:")
	}
}
