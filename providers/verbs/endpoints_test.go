//go:build !rdmavm

package verbs_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/testutil/verbstest"
	"github.com/weft-fabric/weft/providers/verbs"
)

const mib = 1 << 20

// A node is an endpoint on a host of the stand-in.
type node struct {
	*fabric.Endpoint
	*verbstest.Host
}

func openOn(t testing.TB, host *verbstest.Host, config fabric.Config) node {
	config.Providers, config.NodeID, config.TCPInterface = []provider.Provider{verbs.Provider{}.On(host)}, host.Adapters[0].Name, "lo"
	config.Provider = "verbs" + config.Provider
	e, err := fabric.Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = e.Close() }) // some tests cancel sends
	return node{e, host}
}

func await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, 90*time.Second, 2*time.Millisecond, what)
}

func activePaths(p *fabric.Peer) (n int) {
	for _, path := range p.Paths() {
		if path.State == fabric.PathActive {
			n++
		}
	}
	return n
}

// total sums a counter over a host's adapters.
func (n node) total(of func(verbstest.Counters) int) (sum int) {
	for _, a := range n.Adapters {
		sum += of(a.Counters())
	}
	return sum
}

func bytesRead(c verbstest.Counters) int       { return c.BytesRead }
func bytesRegistered(c verbstest.Counters) int { return c.BytesRegistered }
func regions(c verbstest.Counters) int         { return c.Regions }

type pair struct {
	t        testing.TB
	fabric   *verbstest.Fabric
	a, b     node
	toB, toA *fabric.Peer
}

func newPair(t testing.TB, options verbstest.Options, rails int) pair {
	f := verbstest.New(t, options)
	return join(t, f, openOn(t, f.AddHost(rails), fabric.Config{}), openOn(t, f.AddHost(rails), fabric.Config{}))
}

func join(t testing.TB, f *verbstest.Fabric, a, b node) pair {
	toB, err := a.Connect(t.Context(), b.Addr())
	require.NoError(t, err)
	toA, err := b.Accept(t.Context())
	require.NoError(t, err)
	await(t, "every rail", func() bool { return activePaths(toB) == len(a.Adapters) && activePaths(toA) == len(a.Adapters) })
	return pair{t, f, a, b, toB, toA}
}

func noise(size int) []byte {
	buf := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(rand.Uint32())}).Read(buf) // it never fails
	return buf
}

func (p pair) wait(requests ...fabric.Request) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	for _, r := range requests {
		_, err := r.Wait(ctx)
		require.NoError(p.t, err)
	}
}

func (p pair) pass(from, into []byte) {
	p.t.Helper()
	clear(into)
	p.wait(p.toA.PostRecv(0, into), p.toB.PostSend(0, from))
	require.True(p.t, bytes.Equal(from, into), "%d bytes", len(from))
}

func register(t testing.TB, n node, buf []byte, rights fabric.Access) *fabric.Region {
	region, err := n.Register(buf, rights)
	require.NoError(t, err)
	return region
}

func TestEachByteIsRegisteredOnOneRailAndShortMessagesOnNone(t *testing.T) {
	t.Parallel()
	p := newPair(t, verbstest.Options{}, 8)
	idle, before := p.a.total(regions), p.a.total(bytesRegistered)
	p.pass(noise(255<<10), make([]byte, 255<<10))
	assert.Equal(t, before, p.a.total(bytesRegistered))

	const size = 24*mib + 5
	p.pass(noise(size), make([]byte, size))
	assert.Equal(t, size, p.a.total(bytesRegistered)-before)
	assert.Equal(t, size, p.b.total(bytesRead))
	for _, a := range p.b.Adapters {
		assert.Positive(t, a.Counters().BytesRead, a.Name)
	}
	assert.Equal(t, idle, p.a.total(regions))
}

func TestARegionIsRegisteredOnceOnEachRail(t *testing.T) {
	t.Parallel()
	const rails, size = 8, 16 * mib
	p := newPair(t, verbstest.Options{}, rails)
	idle, beforeA, beforeB := p.a.total(regions), p.a.total(bytesRegistered), p.b.total(bytesRegistered)
	from, into := noise(size), make([]byte, size)
	source := register(t, p.a, from, fabric.RemoteRead)
	register(t, p.b, into, fabric.RemoteWrite)
	for _, part := range [][2]int{{0, size}, {3, 20_000}, {mib, 9*mib + 1}, {0, size}} {
		read := p.b.total(bytesRead)
		p.pass(from[part[0]:part[1]], into[part[0]:part[1]])
		assert.Equal(t, part[1]-part[0], p.b.total(bytesRead)-read)
	}
	assert.Equal(t, rails*size, p.b.total(bytesRegistered)-beforeB)

	// Other peers' leases share the registrations too.
	for range 2 {
		c := join(t, p.fabric, openOn(t, p.fabric.AddHost(rails), fabric.Config{}), p.a)
		await(t, "a read by a lease", func() bool {
			got := make([]byte, 100)
			return c.toB.Read(t.Context(), source.Key(), 7, got) == nil && bytes.Equal(got, from[7:107]) && c.a.total(bytesRead) > 0
		})
	}
	assert.Equal(t, rails*size, p.a.total(bytesRegistered)-beforeA)
	require.NoError(t, source.Close())
	assert.Equal(t, idle, p.a.total(regions))
}

func TestAMessageOutlivesTheRegistrationThatItShares(t *testing.T) {
	t.Parallel()
	p := newPair(t, verbstest.Options{}, 1)
	from, into := noise(2*mib), make([]byte, mib)
	region := register(t, p.a, from, fabric.RemoteRead)
	for _, end := range []func(){
		func() {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			require.Error(t, p.toB.Send(ctx, 9, from[mib:]), "nobody receives it")
		},
		func() { require.NoError(t, region.Close()) },
	} {
		p.pass(from[:mib], into)
		send, registered := p.toB.PostSend(0, from[:mib]), p.a.total(regions)
		end()
		assert.Equal(t, registered-1, p.a.total(regions), "the key was revoked")
		clear(into)
		p.wait(p.toA.PostRecv(0, into), send)
		assert.True(t, bytes.Equal(from[:mib], into))
	}
}

func TestASendOpensNoRegionThatPeersMayNotRead(t *testing.T) {
	t.Parallel()
	p := newPair(t, verbstest.Options{}, 1)
	from, before := noise(4*mib), p.a.total(bytesRegistered)
	register(t, p.a, from, fabric.RemoteWrite)
	p.pass(from[:mib], make([]byte, mib))
	assert.Equal(t, mib, p.a.total(bytesRegistered)-before)
}

func TestPartsSurviveACutRailAndACancellation(t *testing.T) {
	t.Parallel()
	p := newPair(t, verbstest.Options{ReadRate: 100e6}, 2)
	idle, from, into := p.a.total(regions), noise(24*mib), make([]byte, 24*mib)
	send := p.toB.PostSend(0, from)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for p.a.total(regions) == idle && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		p.a.Adapters[0].SetCut(true)
		cancel()
	}()
	_, err := p.toA.Recv(ctx, 0, into)
	require.ErrorIs(t, err, context.Canceled)
	p.wait(p.toA.PostRecv(0, into), send)
	assert.True(t, bytes.Equal(from, into))
	assert.Positive(t, p.b.Adapters[0].Counters().Lost)
	assert.Equal(t, idle, p.a.total(regions))
	p.a.Adapters[0].SetCut(false)
}

func TestOneLostPacketClosesNoPath(t *testing.T) {
	t.Parallel()
	p := newPair(t, verbstest.Options{ReadRate: 20e6}, 2)
	from, into := noise(16*mib), make([]byte, 16*mib)
	receive, send := p.toA.PostRecv(0, into), p.toB.PostSend(0, from)
	await(t, "reads on both rails", func() bool {
		return p.b.Adapters[0].Counters().BytesRead > 0 && p.b.Adapters[1].Counters().BytesRead > 0
	})
	connections := p.b.Adapters[1].Counters().Connections
	p.b.Adapters[1].LoseSend()
	p.wait(receive, send)
	await(t, "the loss", func() bool { return p.b.Adapters[1].Counters().Lost > 0 && activePaths(p.toA) == 2 })
	assert.Equal(t, connections, p.b.Adapters[1].Counters().Connections)
	assert.Equal(t, len(from), p.b.total(bytesRead), "no read was given up")
}

type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *lockedLog) count(words string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), words)
}

func TestADeviceThatReachesNobodyIsReportedOnce(t *testing.T) {
	t.Parallel()
	f, log := verbstest.New(t, verbstest.Options{}), new(lockedLog)
	host := f.AddHost(1)
	host.Adapters[0].SetPartitions(0x8005)
	a := openOn(t, host, fabric.Config{Provider: ",tcp", Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	for range 2 {
		_, err := a.Connect(t.Context(), openOn(t, f.AddHost(1), fabric.Config{Provider: ",tcp"}).Addr())
		require.NoError(t, err)
	}
	await(t, "two dials to each to fail", func() bool { return log.count("connection failed") >= 4 && log.count("has never reached a peer") > 0 })
	assert.Equal(t, 1, log.count("has never reached a peer"))
	assert.Positive(t, log.count("both use partition 0x8005"))
}

func TestATokenOfVersion1ParsesWholeAndIsRefusedByName(t *testing.T) {
	t.Parallel()
	f := verbstest.New(t, verbstest.Options{})
	a, b := openOn(t, f.AddHost(2), fabric.Config{}), openOn(t, f.AddHost(2), fabric.Config{})
	old, err := address.Parse(b.Addr().Token())
	require.NoError(t, err)
	for i, rail := range old.Address.Rails {
		old.Address.Rails[i].Addr = "\x01" + rail.Addr[1:]
	}
	addr, err := fabric.ParseAddr(old.Address.Token())
	require.NoError(t, err)
	assert.Equal(t, old.Address.Token(), addr.Token())
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	_, err = a.Connect(ctx, addr)
	assert.ErrorContains(t, err, "it has RDMA version 1 and this endpoint 2")
	assert.NoError(t, ctx.Err())
}

func TestAShortAddressConnectsEveryRailByLID(t *testing.T) {
	t.Parallel()
	f := verbstest.New(t, verbstest.Options{})
	a, b := openOn(t, f.AddHost(8), fabric.Config{}), openOn(t, f.AddHost(8), fabric.Config{})
	whole, err := address.Parse(b.Addr().Token())
	require.NoError(t, err)
	short, err := whole.Address.Shorten("")
	require.NoError(t, err)
	seeds, err := short.Expand("", provider.ID{})
	require.NoError(t, err)
	addr, err := fabric.ParseAddr(seeds.Token())
	require.NoError(t, err)
	peer, err := a.Connect(t.Context(), addr)
	require.NoError(t, err)
	await(t, "every rail", func() bool { return activePaths(peer) == 8 })
	for _, path := range peer.Paths() {
		assert.Contains(t, path.RemoteDevice, "hca")
	}
}

// BenchmarkRails has UCX's costs of registration, and rails of 100 Gb/s whose reads move no bytes.
func BenchmarkRails(b *testing.B) {
	const window = 4
	for _, registered := range []bool{true, false} {
		for _, size := range []int{mib, 64 * mib} {
			for _, rails := range []int{1, 8} {
				b.Run(fmt.Sprintf("registered=%v/MiB=%d/rails=%d", registered, size/mib, rails), func(b *testing.B) {
					p := newPair(b, verbstest.Options{ReadRate: 12.5e9, RegistrationCost: true, SkipPayload: true}, rails)
					from, into := make([]byte, size), make([]byte, size)
					if registered {
						register(b, p.a, from, fabric.RemoteRead)
						register(b, p.b, into, fabric.RemoteWrite)
					}
					var receives, sends []fabric.Request
					step := func() {
						receives, sends = append(receives, p.toA.PostRecv(0, into)), append(sends, p.toB.PostSend(0, from))
						if len(sends) == max(window, 64*mib/size) {
							p.wait(receives[0], sends[0])
							receives, sends = receives[1:], sends[1:]
						}
					}
					for range 2048 * mib / size {
						step()
					}
					b.SetBytes(int64(size))
					for b.Loop() {
						step()
					}
					p.wait(append(receives, sends...)...)
				})
			}
		}
	}
}
