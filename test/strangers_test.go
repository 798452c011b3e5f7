package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestStrangersAreDroppedAndDisturbNobody(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) { checkStrangers(t, host, host, loopback4) }, shm, tcp)
}

// checkStrangers has strangers call on a server before and during a job. The
// clients' host reaches the server at each of serverIPs.
func checkStrangers(t *testing.T, clients, servers lab.Host, serverIPs ...netip.Addr) {
	// Under the long timeout the silent ones stay, so to be held up by them is to hang.
	for _, timeout := range []time.Duration{time.Second, time.Hour} {
		server, client, strangers := servers.With(peerTimeout(timeout)).Start(), clients.Start(), clients.Spawn()
		var listeners []listener
		for _, ip := range serverIPs {
			listeners = append(listeners, findListeners.Run(server, ip)...)
		}
		require.NotEmpty(t, listeners)
		intrude := func() *lab.Call[lab.None] {
			call := callAsStrangers.Start(strangers, intrusion{listeners, timeout + grace})
			call.AwaitStep()
			return call
		}

		before := intrude()
		require.NoError(t, client.Connect(server))
		streams := startDuplex(client, server, mixed)
		during := intrude()
		streams.advance(8 * mib)
		streams.finish()

		if timeout == time.Hour {
			closeAll(t, client, server)
		}
		before.Wait()
		during.Wait()
		if timeout == time.Second {
			converse(client, server)
			closeAll(t, client, server)
		}
	}
}

// A listener is given in the terms of net.Dial.
type listener struct{ Network, Address string }

// findListeners lists the process's own listening sockets.
var findListeners = lab.NewRole("find listeners", func(_ context.Context, _ *lab.Rank, ip netip.Addr) ([]listener, error) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	var listeners []listener
	for _, descriptor := range descriptors {
		fd, _ := strconv.Atoi(descriptor.Name())
		if listening, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listening != 1 {
			continue
		}
		bound, err := unix.Getsockname(fd)
		if err != nil {
			return nil, err
		}
		if local, ok := bound.(*unix.SockaddrUnix); ok {
			listeners = append(listeners, listener{"unixpacket", local.Name})
		} else {
			listeners = append(listeners, listener{"tcp", netip.AddrPortFrom(ip, portOf(bound)).String()})
		}
	}
	return listeners, err
})

type intrusion struct {
	Listeners []listener
	Deadline  time.Duration
}

// callAsStrangers steps once every stranger has called, and succeeds if each is
// dropped by the deadline.
var callAsStrangers = lab.NewTask("call as strangers", func(_ context.Context, r *lab.Rank, in intrusion) error {
	greetings := map[string][]byte{"hasty": nil, "silent": nil, "terse": []byte("GET"), "garbled": lab.Payload(0, kib)}
	waiting := map[string]net.Conn{}
	for _, l := range in.Listeners {
		for manner, greeting := range greetings {
			conn, err := net.Dial(l.Network, l.Address)
			if err != nil {
				return err
			}
			defer conn.Close()
			if greeting != nil {
				_, err = conn.Write(greeting)
			}
			if manner == "hasty" {
				err = conn.Close()
			} else {
				waiting[fmt.Sprintf("the %s stranger at %s", manner, l.Address)] = conn
			}
			if err != nil {
				return err
			}
		}
	}
	r.Step()

	deadline := time.Now().Add(in.Deadline)
	for who, conn := range waiting {
		if err := conn.SetReadDeadline(deadline); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("%s was not dropped within %v", who, in.Deadline)
		}
	}
	return nil
})
