//go:build lab

package networks

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// apart is two hosts with one between them, which does not route. It is at 198.18.0.254 to the first.
func apart(t *testing.T) (s site, client, middle, server lab.Host) {
	s = newSite(t, 3)
	client, middle, server = s.Hosts[0], s.Hosts[1], s.Hosts[2]
	s.Cable(client, "eth0 198.18.0.1/24", middle, "front 198.18.0.254/24")
	s.Cable(server, "eth0 198.18.1.1/24", middle, "back 198.18.1.254/24")
	return s, client, middle, server
}

func throughProxy(t *testing.T, env ...string) (s site, proxy *lab.Proxy, client, server *lab.Process) {
	s, a, middle, b := apart(t)
	proxy = s.Proxy(middle, ":17000", "198.18.1.1:7000")
	require.True(t, s.PlainTCP(a, "198.18.0.254:17000", b, 7000))
	client, server = a.With(key).With(env...).Start(), b.With(key, "WEFT_LISTEN=:7000", "WEFT_ADVERTISE=198.18.0.254:17000").With(env...).Start()
	require.NoError(t, client.ConnectAt("198.18.0.254:17000", server))
	converse(client, server)
	assert.True(t, client.ActivePaths(server)[0].Proxied && server.ActivePaths(client)[0].Proxied)
	return s, proxy, client, server
}

var awaitEnd = lab.NewTask("await the end", func(ctx context.Context, r *lab.Rank, token string) error {
	_, err := r.Peer(token).Recv(ctx, 0, nil)
	return err
})

func TestAConversationOutlivesItsProxy(t *testing.T) {
	for name, busy := range map[string]bool{"idle": false, "busy": true} {
		t.Run(name, func(t *testing.T) {
			_, proxy, client, server := throughProxy(t)
			if busy {
				defer lab.StartStream(client, server, lab.Workload{Sizes: []int{8, mib}}).Finish()
			}
			for _, outage := range []time.Duration{time.Second / 2, 2 * time.Second} {
				assert.Positive(t, proxy.Stop())
				time.Sleep(outage)
				proxy.Start()
				converse(client, server)
			}
			assert.NotEmpty(t, client.Logged("connection failed", "proxy or NAT"))
		})
	}
}

func TestAFirstCallOutlivesAProxysRestart(t *testing.T) {
	s, proxy, _, server := throughProxy(t)
	client := s.Hosts[0].Start()
	proxy.Stop()
	stream := lab.StartStream(client, server, lab.Workload{Sizes: []int{8}, Count: 10})
	lab.Await(t, "it has been refused", func() bool { return len(client.Logged("connection failed", "refused")) > 3 })
	proxy.Start()
	stream.Finish()
}

func TestAPeerBehindAProxyIsLostAfterTheTimeout(t *testing.T) {
	const timeout = 3 * time.Second
	for name, fault := range map[string]func(site, *lab.Process){
		"its host goes silent": func(s site, _ *lab.Process) { s.filter(s.Hosts[2], "drop") },
		"it is killed":         func(_ site, p *lab.Process) { p.Kill() },
		"it is stopped":        func(_ site, p *lab.Process) { p.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			s, _, client, server := throughProxy(t, "WEFT_PEER_TIMEOUT="+timeout.String())
			waiting := awaitEnd.Start(client, server.Token)
			start := time.Now()
			fault(s, server)
			err := waiting.Err()
			assert.ErrorIs(t, err, fabric.ErrPeerLost)
			assert.ErrorContains(t, err, "hides whether the peer has exited, is stopped, or is on a host that is down")
			assert.WithinRange(t, time.Now(), start.Add(timeout), start.Add(timeout+prompt))

			// Nor does a first call take the proxy's kernel for the peer's.
			start = time.Now()
			assert.ErrorIs(t, client.Connect(server), fabric.ErrPeerLost)
			assert.Less(t, time.Since(start), timeout+prompt)
		})
	}
}

func TestAPeerBehindAProxyMayPauseAndClose(t *testing.T) {
	_, _, client, server := throughProxy(t)
	server.Stop()
	lab.Await(t, "the pause has been noticed", func() bool { return len(client.Logged("path suspect")) > 0 })
	server.Resume()
	converse(client, server)
	start := time.Now()
	require.NoError(t, client.Close())
	require.NoError(t, server.Close())
	assert.Less(t, time.Since(start), prompt)
}

func TestAJobThroughAProxy(t *testing.T) {
	s, a, middle, b := apart(t)
	s.Proxy(middle, ":29501", "198.18.1.1:29501")
	s.control(a, "198.18.0.254", b)
	assert.True(t, s.runJob("198.18.0.254", b, a)[0].Paths[1][0].Proxied)

	// As by ssh -L, the port is on the rank's own loopback.
	s.Proxy(a, "127.0.0.1:29501", "198.18.0.254:29501")
	paths := s.runJob("localhost", b, a, a, a)[3].Paths[0]
	assert.True(t, paths[0].Proxied && paths[0].Sealed)
}

func TestASlowProxyIsNotASilentOne(t *testing.T) {
	s, _, client, server := throughProxy(t, "WEFT_PEER_TIMEOUT=2s")
	s.Run(s.Hosts[1], "tc qdisc add dev back root tbf rate 2mbit burst 32k latency 50ms")
	start := time.Now()
	lab.StartStream(client, server, lab.Workload{Sizes: []int{2 * mib}, Count: 1}).Finish()
	assert.Greater(t, time.Since(start), 6*time.Second, "the link was not slow")
}

var dialFromLoopback = lab.NewTask("dial from loopback", func(_ context.Context, _ *lab.Rank, to string) error {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 6)}, Timeout: prompt}
	conn, err := dialer.Dial("tcp", to)
	if err != nil {
		return err
	}
	return conn.Close()
})

// Istio's sidecar passes a call on from 127.0.0.6, to the pod's own address.
func TestASidecarMayCallFromLoopback(t *testing.T) {
	_, _, pod := lan(t)
	for i, setting := range []string{"FI_TCP_IFACE=", "FI_TCP_IFACE=eth0"} {
		pod.With(key, setting, fmt.Sprint("WEFT_LISTEN=:", 7000+i)).Start()
		dialFromLoopback.Run(pod.Spawn(), fmt.Sprint("198.18.0.2:", 7000+i))
	}
}
