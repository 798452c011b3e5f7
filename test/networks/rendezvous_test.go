//go:build lab

package networks

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

func withHostsFile(t *testing.T, h lab.Host, text string) lab.Host {
	name := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	return h.Under("sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, name)
}

func TestRankZeroIsLateAndSomeOfItsRecordsAreDead(t *testing.T) {
	for name, dead := range map[string]int{"an AAAA record": 1, "twelve": 12} {
		t.Run(name, func(t *testing.T) {
			s, a, b := lan(t)
			s.Run(b, "ip addr add fd00::ff/64 dev eth0")
			hosts := "198.18.0.1 master\n"
			for i := range dead {
				s.Run(a, "ip addr add fd00::%d/64 dev eth0", 1+i)
				hosts = fmt.Sprintf("fd00::%d master\n%s", 1+i, hosts)
			}
			s.filter(a, "meta nfproto ipv6 meta l4proto tcp counter drop")
			s.control(b, "198.18.0.1", a)
			one := exchange.Start(asRank(withHostsFile(t, b, hosts), "master", 1, 2).Spawn(), lab.None{})
			lab.Await(t, "rank 1 has been calling for a second", func() bool { return s.filtered(a) > dead })
			s.finish(exchange.Start(asRank(a, "master", 0, 2).Spawn(), lab.None{}), one)
		})
	}
}

// occupy has another program take a port, and counts its callers.
func (s site) occupy(h lab.Host, port int, serve func(net.Conn)) *atomic.Int32 {
	listener, callers := s.Listen(h, fmt.Sprint(":", port)), new(atomic.Int32)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			callers.Add(1)
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return callers
}

var strangers = map[string]func(net.Conn){
	"hangs up":  func(net.Conn) {},
	"is silent": func(c net.Conn) { _, _ = io.Copy(io.Discard, c) },
	"talks": func(c net.Conn) {
		_, _ = io.WriteString(c, "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")
		_, _ = io.Copy(io.Discard, c)
	},
}

func TestAnotherProgramHasThePortAfterMasterPort(t *testing.T) {
	for name, serve := range strangers {
		t.Run("and "+name, func(t *testing.T) {
			s, a, b := lan(t)
			s.control(b, "198.18.0.1", a)
			callers := s.occupy(a, rendezvousPort, serve)
			s.runJob("198.18.0.1", a, b)
			assert.Positive(t, callers.Load())
		})
	}
}

func TestAnotherProgramHasAPortThatTheUserChose(t *testing.T) {
	s, a, b := lan(t)
	require.True(t, s.PlainTCP(b, "198.18.0.1:7000", a, 7000))
	s.occupy(a, 7000, strangers["talks"])
	start, chosen := time.Now(), "WEFT_RENDEZVOUS=198.18.0.1:7000"
	for _, rank := range startJob("198.18.0.1", a.With(chosen), b.With(chosen)) {
		err := rank.Err()
		assert.ErrorContains(t, err, "has port 7000")
		assert.ErrorContains(t, err, "set WEFT_RENDEZVOUS")
		assert.NotContains(t, err.Error(), "Listen")
	}
	assert.Less(t, time.Since(start), prompt)
}

func TestOnlySomeRanksAreGivenLoopback(t *testing.T) {
	s, a, b := lan(t)
	s.control(b, "198.18.0.1", a)
	start := func(zero, one string, env ...string) (_, _ *lab.Call[report]) {
		return exchange.Start(asRank(a.With(env...), zero, 0, 2).Spawn(), lab.None{}), exchange.Start(asRank(b.With(env...), one, 1, 2).Spawn(), lab.None{})
	}
	s.finish(start("localhost", "198.18.0.1"))
	s.finish(start("127.0.0.1", "198.18.0.1"))

	zero, one := start("127.0.1.1", "198.18.0.1", "WEFT_JOIN_TIMEOUT=1s")
	assert.ErrorContains(t, zero.Err(), "rank 0 listens only on loopback")
	assert.ErrorContains(t, one.Err(), "not only on loopback")
	_, one = start("198.18.0.1", "localhost", "WEFT_JOIN_TIMEOUT=1s")
	assert.ErrorContains(t, one.Err(), "localhost is this host")
}

var joinAndStay = lab.NewTask("join and stay", func(ctx context.Context, r *lab.Rank, _ lab.None) error {
	world, err := job.Join(ctx, job.Config{})
	if err != nil {
		return err
	}
	r.Step()
	<-ctx.Done()
	return world.Close()
})

func TestTheRendezvousPortIsFreeOnceAJobThatDoesNotNeedItHasStarted(t *testing.T) {
	s, a, b := lan(t)
	zero := joinAndStay.Start(asRank(a, "198.18.0.1", 0, 2).Spawn(), lab.None{})
	joinAndStay.Start(asRank(b, "198.18.0.1", 1, 2).Spawn(), lab.None{}).AwaitStep()
	zero.AwaitStep()
	s.control(b, "198.18.0.1", a)
}

func TestABusyServerIsWaitedForThoughAnotherOfItsAddressesRefuses(t *testing.T) {
	s, a, b := lan(t)
	s.Run(b, "ip addr add 198.18.0.3/24 dev eth0")
	server := b.With(key, "WEFT_LISTEN=198.18.0.2:7000").Start()
	client := withHostsFile(t, a, "198.18.0.3 server\n198.18.0.2 server\n").With(key).Start()
	server.Stop()
	defer time.AfterFunc(3*time.Second, server.Resume).Stop()
	require.NoError(t, client.ConnectAt("server:7000", server))
}

func TestALoopbackListenKeepsTheRendezvousPrivate(t *testing.T) {
	s, a, b := lan(t)
	private := a.With("WEFT_LISTEN=127.0.0.1:0")
	zero := exchange.Start(asRank(private, "127.0.0.1", 0, 2).Spawn(), lab.None{})
	lab.Await(t, "rank 0 listens", func() bool { return s.Run(a, "ss -Hltn sport = %d", rendezvousPort) != "" })
	_, err := s.Dial(b, fmt.Sprint("198.18.0.1:", rendezvousPort))
	assert.Error(t, err)
	s.finish(zero, exchange.Start(asRank(private, "127.0.0.1", 1, 2).Spawn(), lab.None{}))
}
