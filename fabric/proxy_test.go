package fabric_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
)

// A writerFunc is the way from a caller to the endpoint behind a proxy.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

// behindProxy opens an endpoint whose address leads through a proxy, which passes what callers send through change.
func behindProxy(t *testing.T, change func([]byte) []byte) (*fabric.Endpoint, fabric.Addr) {
	at, _ := freeHostPort(t)
	e := openOnLoopback(t, fabric.Config{Provider: "tcp", Listen: at, Key: "k", NodeID: "b"})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			go relay(caller, at, change)
		}
	}()
	target, err := address.Parse(e.Addr().Token())
	require.NoError(t, err)
	port := binary.BigEndian.AppendUint16(nil, uint16(listener.Addr().(*net.TCPAddr).Port))
	rail := &target.Address.Rails[0]
	rail.Addr = string(port) + rail.Addr[len(port):]
	addr, err := fabric.ParseAddr(target.Address.Token())
	require.NoError(t, err)
	return e, addr
}

func relay(caller net.Conn, to string, change func([]byte) []byte) {
	defer caller.Close()
	callee, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	go func() {
		defer callee.Close()
		_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
			_, err := callee.Write(change(b))
			return len(b), err
		}), caller)
	}()
	_, _ = io.Copy(caller, callee)
}

func TestAFirstCallOutlastsAnAlteredProof(t *testing.T) {
	var frames atomic.Int32
	_, addr := behindProxy(t, func(b []byte) []byte {
		if frames.Add(1) == 2 {
			b[len(b)-1] ^= 1
		}
		return b
	})
	_, err := openOnLoopback(t, fabric.Config{NodeID: "a"}).Connect(t.Context(), addr)
	require.NoError(t, err)
	require.Greater(t, frames.Load(), int32(3), "the fault did not fire")
}

func TestBytesCutFromTheLastRecordAreSentAgain(t *testing.T) {
	const size, cutFrom, cutTo = 256 << 10, 200 << 10, 230 << 10
	var passed atomic.Int64
	b, addr := behindProxy(t, func(data []byte) []byte {
		end := int(passed.Add(int64(len(data))))
		within := func(offset int) int { return min(max(offset-end+len(data), 0), len(data)) }
		return append(data[:within(cutFrom)], data[within(cutTo):]...)
	})
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second) // the peer timeout
	defer cancel()
	peer, err := openOnLoopback(t, fabric.Config{NodeID: "a"}).Connect(ctx, addr)
	require.NoError(t, err)
	data, got := bytes.Repeat([]byte("weft"), size/4), make([]byte, size)
	receive := b.PostRecv(fabric.Match{}, got)
	require.NoError(t, peer.Send(ctx, 0, data))
	_, err = receive.Wait(ctx)
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, got))
	require.Greater(t, passed.Load(), int64(cutTo), "the fault did not fire")
	require.Positive(t, peer.Paths()[0].Resends)
}

// forwarder passes every connection on to an address, and returns its own.
func forwarder(t *testing.T, to string) fabric.Addr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			go relay(caller, to, func(b []byte) []byte { return b })
		}
	}()
	addr, err := fabric.ParseAddr(listener.Addr().String())
	require.NoError(t, err)
	return addr
}

func TestACallCannotBeSentBackOrToAnotherClient(t *testing.T) {
	at, addr := freeHostPort(t)
	server := openOnLoopback(t, fabric.Config{Provider: "tcp", Listen: at, Key: "k"})
	_, err := server.Connect(t.Context(), forwarder(t, at))
	require.ErrorIs(t, err, fabric.ErrAuth)
	self, err := server.Connect(t.Context(), addr)
	require.NoError(t, err)
	require.Equal(t, server.Addr(), self.Addr())

	client := openOnLoopback(t, fabric.Config{Provider: "tcp", Key: "k"})
	target, err := address.Parse(client.Addr().Token())
	require.NoError(t, err)
	clientAt, _ := address.DecodeSocket(target.Address.Rails[0].Addr)
	_, err = server.Connect(t.Context(), forwarder(t, clientAt.String()))
	require.ErrorIs(t, err, fabric.ErrPeerLost)
}

func TestOneMorePortTakesOnlyThoseWhoHaveTheAddress(t *testing.T) {
	own, _ := freeHostPort(t)
	server := openOnLoopback(t, fabric.Config{Provider: "tcp", Listen: own, Key: "k", NodeID: "b"})
	at, addr := freeHostPort(t)
	port := netip.MustParseAddrPort(at).Port()
	stop, err := server.ListenAlso(port)
	require.NoError(t, err)
	_, err = server.ListenAlso(port)
	require.ErrorIs(t, err, syscall.EADDRINUSE)

	client := openOnLoopback(t, fabric.Config{Provider: "tcp", Key: "k", NodeID: "a"})
	_, err = client.Connect(t.Context(), addr)
	require.ErrorContains(t, err, "another endpoint has its address")

	// Its own port is out of reach.
	target, err := address.Parse(server.Addr().Token())
	require.NoError(t, err)
	target.Address.Rails[0].Addr = address.EncodeSocket(netip.MustParseAddrPort("127.0.0.1:1"))
	addr, err = fabric.ParseAddr(target.Token())
	require.NoError(t, err)
	addr, err = addr.Via(at)
	require.NoError(t, err)
	peer, err := client.Connect(t.Context(), addr)
	require.NoError(t, err)

	stop()
	stop()
	require.NoError(t, peer.Send(t.Context(), 0, nil))
	require.NoError(t, peer.Flush(t.Context()))
	listener, err := net.Listen("tcp", at)
	require.NoError(t, err)
	require.NoError(t, listener.Close())
}
