package fabricnet

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func echoAll(l net.Listener) {
	for {
		c, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer c.Close()
			_, _ = io.CopyBuffer(c, c, make([]byte, kib))
		}()
	}
}

var echo = lab.NewTask("echo", func(_ context.Context, r *lab.Rank, _ lab.None) error {
	l, err := Listen(r.Endpoint(), service)
	if err == nil {
		go echoAll(l)
	}
	return err
})

// echoing starts a process that echoes, and returns a way to dial it.
func echoing(t *testing.T, e *fabric.Endpoint, provider string) (*lab.Process, func() net.Conn) {
	return serving(t, e, provider, func(p *lab.Process) { echo.Run(p, lab.None{}) })
}

func serving(t *testing.T, e *fabric.Endpoint, provider string, listen func(*lab.Process)) (*lab.Process, func() net.Conn) {
	process := lab.Loopback(t).With("FI_PROVIDER=" + provider).Start()
	listen(process)
	addr, err := fabric.ParseAddr(process.Token)
	require.NoError(t, err)
	return process, func() net.Conn {
		c, err := Dial(t.Context(), e, addr, service)
		require.NoError(t, err)
		require.NoError(t, c.SetDeadline(never()))
		return c
	}
}

func assertBroken(t *testing.T, err, cause error) {
	t.Helper()
	assert.ErrorIs(t, err, cause)
	assert.NotErrorIs(t, err, io.EOF)
}

func TestAPeersDeathEndsEveryStreamWithAnError(t *testing.T) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			process, dial := echoing(t, open(t, fabric.Config{Provider: provider}), provider)
			idle, jammed, partlyRead := dial(), dial(), dial()
			reading := blocked(t, idle.Read, make([]byte, 1))
			writing := blocked(t, jammed.Write, make([]byte, 4*maxCredit))
			write(t, partlyRead, []byte("ab"))
			expect(t, partlyRead, []byte("a"))

			process.Kill()
			assertBroken(t, (<-reading).err, fabric.ErrPeerLost)
			assertBroken(t, (<-writing).err, fabric.ErrPeerLost)
			rest, err := io.ReadAll(partlyRead)
			assert.Equal(t, "b", string(rest))
			assertBroken(t, err, fabric.ErrPeerLost)
			assert.NoError(t, idle.Close())
		})
	}
}

func TestAStoppedPeerHoldsUpNoDeadlineNoCloseAndNoOtherPeer(t *testing.T) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			r := newRig(t, fabric.Config{Provider: provider})
			process, dial := echoing(t, r.client, provider)
			c, doomed := dial(), dial()
			process.Stop()

			data := noise(window - 1)
			require.NoError(t, c.SetDeadline(time.Now().Add(moment)))
			n, _ := c.Write(data) // how much fits depends on the medium
			assertTimeout(t, (<-start(c.Read, make([]byte, mib))).err)
			writing := blocked(t, doomed.Write, make([]byte, 2*waitingCredit))
			require.NoError(t, doomed.Close())
			assert.ErrorIs(t, (<-writing).err, net.ErrClosed)

			a, b := r.pair()
			write(t, a, data)
			expect(t, b, data)

			process.Resume()
			require.NoError(t, c.SetDeadline(never()))
			write(t, c, data[n:])
			expect(t, c, data)
		})
	}
}

func TestClosingAnEndpointDeliversAndThenBreaksOpenStreams(t *testing.T) {
	for _, config := range []fabric.Config{onShm, {Provider: "tcp"}, tight("shm"), tight("tcp")} {
		r := newRig(t, config)
		data := noise(window)
		closed, closedEnd := r.pair()
		left, leftEnd := r.pair()
		write(t, closed, data)
		write(t, left, data)
		require.NoError(t, closed.Close())
		reading := blocked(t, left.Read, make([]byte, 1))
		require.NoError(t, r.client.Close())

		assertBroken(t, (<-reading).err, fabric.ErrClosed)
		assertBroken(t, writeUntilFailure(left), fabric.ErrClosed)
		expect(t, closedEnd, data)
		expectEOF(t, closedEnd)
		expect(t, leftEnd, data)
		assertBroken(t, (<-start(leftEnd.Read, data)).err, fabric.ErrPeerClosed)
		assertBroken(t, writeUntilFailure(leftEnd), fabric.ErrPeerClosed)
		r.awaitNoMessages()
	}
}

func TestADialAfterThePeerHasEndedStartsAfresh(t *testing.T) {
	betweenEndpoints(t, func(t *testing.T, r rig) {
		a, b := r.pair()
		require.NoError(t, a.Peer().Close())
		assertBroken(t, (<-start(b.Read, make([]byte, 1))).err, fabric.ErrPeerClosed)
		<-b.Peer().Done()

		a, b = r.pair()
		write(t, a, []byte("again"))
		expect(t, b, []byte("again"))
		lab.Await(t, "the old sessions' end", func() bool { return streamCount(r.client)+streamCount(r.server) == 2 })
	})
}

func TestNothingOutlivesTheEndpoints(t *testing.T) {
	r := newRig(t, onShm)
	a, _ := r.pair()
	write(t, a, noise(window))
	require.Contains(t, stacks(), "fabricnet.(*session)")
	require.NoError(t, errors.Join(r.client.Close(), r.server.Close()))

	lab.Await(t, "the goroutines' end", func() bool { return !strings.Contains(stacks(), "fabricnet.(*") })
	muxes.Lock()
	defer muxes.Unlock()
	assert.Empty(t, muxes.of)
}

func stacks() string {
	buf := make([]byte, mib)
	return string(buf[:runtime.Stack(buf, true)])
}
