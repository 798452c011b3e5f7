//go:build efa

package efa

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma/common"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
)

func TestStoppedPeersHoldNoBuffersAndLoseNothing(t *testing.T) {
	p := newPair(t, efatest.Options{Seed: 1})
	// Between them, these would take every buffer if they kept what came back.
	var from, to []*rdmatest.End
	for range 40 {
		dialled, accepted := p.a.Connect(p.b.Host)
		from, to = append(from, dialled), append(to, accepted)
	}
	body, sent := make([]byte, maxBody), make([]int, len(from))
	p.a.Await("every connection to back off as far as it does", func() bool {
		all := true
		for i, e := range from {
			for send(e, body) {
				sent[i]++
			}
			all = all && e.Conn.(*conn).delay == maxBackoff
		}
		return all
	})
	assert.Positive(t, p.a.nic.Counters().Errors[efatest.NotReady])
	for _, e := range from {
		assert.False(t, e.Conn.(*conn).Stuck())
		assert.LessOrEqual(t, e.Conn.(*conn).sends+e.Conn.(*conn).unsent.Len(), 1)
	}

	other := newHost(t, p.network)
	dialled, accepted := p.a.Connect(other.Host)
	for range 4 {
		require.True(t, send(dialled, body))
	}
	p.a.Await("another peer's frames", func() bool { return accepted.Frames == 4 }, other.Host)

	for i, e := range to {
		p.await("the frames that were put off", func() bool { return e.Frames == sent[i] })
		assert.NoError(t, from[i].Err)
	}
}

func TestSilenceIsStuckAndThenDown(t *testing.T) {
	p := newPair(t, efatest.Options{})
	prober := p.from.Conn.(provider.Prober)
	prober.Stuck()
	p.b.nic.Cut()
	require.True(t, send(p.from, nil))
	assert.True(t, prober.Stuck())
	p.await("Down", func() bool { return p.from.Err != nil })
	assert.ErrorIs(t, p.from.Err, unresponsive)

	// The other end knows nothing of this until it sends.
	p.from.Close()
	p.b.nic.Mend()
	require.True(t, send(p.to, nil))
	p.await("Down at the other end", func() bool { return p.to.Err != nil })
	assert.ErrorIs(t, p.to.Err, errReset)
}

func TestEachVendorErrorEndsTheConnectionWithAdvice(t *testing.T) {
	p := newPair(t, efatest.Options{})
	for f, advice := range faultAdvice {
		if f == notReady || f.fatal() {
			continue
		}
		from, _ := p.a.Connect(p.b.Host)
		p.a.nic.Fail(efatest.Status(f), 1)
		require.True(t, send(from, nil))
		p.await("Down", func() bool { return from.Err != nil })
		assert.ErrorContains(t, from.Err, advice)
		assert.Equal(t, f == noSuchQP, errors.Is(from.Err, provider.ErrGone))
	}
	require.True(t, send(p.from, nil))
	p.await("the first connection to carry on", func() bool { return p.to.Frames == 1 })
}

func TestSecurityGroupAdviceOutlivesTheDialThatMetIt(t *testing.T) {
	network := efatest.New(t, efatest.Options{})
	far := newHost(t, network)
	instance := network.AddInstance(1)
	instance.Enter()
	instance.Block()
	var log strings.Builder
	near := rdmatest.Open(t, Provider{}, slog.New(slog.NewTextHandler(&log, nil)))

	near.Call(far.Rails()[0]).Close() // as the engine does when it tires of waiting
	nic := instance.Devices[0]
	require.Eventually(t, func() bool { return nic.Counters().Errors[efatest.Unreachable] == 1 }, time.Minute, 10*time.Millisecond)
	nic.Delay(time.Hour) // so that the next dial has no error of its own
	assert.ErrorContains(t, near.Try(far.Rails()[0]), "security group must allow all traffic to and from itself")
	assert.Equal(t, 1, strings.Count(log.String(), "security group"))
}

func TestASuccessorSaysThatItsPredecessorIsGone(t *testing.T) {
	p := newPair(t, efatest.Options{})
	rail, number := p.b.Rails()[0], p.b.device().address.QP
	p.b.nic.Cut() // so that no disconnect is heard, as with a kill
	p.b.Shutdown()
	p.b.nic.Mend()
	successor := rdmatest.Open(t, Provider{}, nil)
	require.Equal(t, number, successor.Port.(*port).devices[0].address.QP)

	require.True(t, send(p.from, nil))
	p.a.Await("Down", func() bool { return p.from.Err != nil }, successor)
	assert.ErrorIs(t, p.from.Err, errWrongEndpoint)
	assert.ErrorIs(t, p.a.Try(rail, successor), provider.ErrGone)
	assert.Nil(t, successor.Accepted)
	successor.Await("its refusals to be forgotten", func() bool { return p.b.nic.Counters().Handles == 0 })
}

func TestAnAddressOfNobodyIsRefusedWithAdvice(t *testing.T) {
	h := newHost(t, efatest.New(t, efatest.Options{}))
	remote := provider.Rail{Addr: string(common.Encode(version, address{GID: gid{0xfe, 0x80, 15: 99}}))}
	_, err := h.Dial(h.Rails()[0], remote, nil)
	assert.ErrorContains(t, err, "same VPC")
}

func TestALostDeviceEndsItsConnectionsAndReads(t *testing.T) {
	for name, lose := range map[string]func(pair){
		"removed":      func(p pair) { p.a.nic.Remove() },
		"halted":       func(p pair) { p.a.nic.Halt() },
		"post refused": func(p pair) { p.a.nic.Refuse(efatest.PostSend, 0, syscall.EINVAL); send(p.from, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, efatest.Options{Timeout: time.Minute})
			key, ok := p.to.Conn.(provider.Direct).Expose(make([]byte, 1<<20))
			require.True(t, ok)
			p.b.nic.Cut()
			p.from.Conn.(provider.Direct).Read(make([]byte, 1<<20), key, 1)
			lose(p)
			p.await("Down and CopyDone", func() bool { return p.from.Err != nil && p.from.Reads == 1 && p.a.RailChanges == 1 })
			assert.Error(t, p.from.ReadErr)
			assert.Empty(t, p.a.Rails())
			p.await("it to let the engine sleep", func() bool { _, idle := p.a.Arm(); return idle })
		})
	}
}

func TestOpenFailsCleanlyAtEachCall(t *testing.T) {
	instance := efatest.New(t, efatest.Options{}).AddInstance(1)
	instance.Enter()
	nic := instance.Devices[0]
	for i, call := range []efatest.Call{
		efatest.Open, efatest.QueryDevice, efatest.QueryPort, efatest.AllocPD, efatest.Register,
		efatest.CreateChannel, efatest.CreateCQ, efatest.CreateQP, efatest.ModifyQP,
	} {
		nic.Refuse(call, 0, syscall.EIO)
		_, err := Provider{}.Open(new(rdmatest.Host), provider.Options{Log: slog.New(slog.DiscardHandler)})
		require.ErrorContains(t, err, "efa_0", fmt.Sprint("call ", call))
		got := nic.Counters()
		assert.Equal(t, i+1, got.Refused)
		assert.Zero(t, got.Regions+got.QueuePairs)
	}
}

func TestExposingFollowsTheProfile(t *testing.T) {
	for _, profile := range efatest.Profiles {
		c := newPair(t, efatest.Options{Profile: profile}).from.Conn
		assert.Equal(t, provider.BetterSent, c.(provider.Sharer).Readiness(make([]byte, common.MinRegistered-1)))
		_, exposed := c.(provider.Direct).Expose(make([]byte, common.MinRegistered))
		assert.Equal(t, profile.Read, exposed, profile.Name)
		assert.NotImplements(t, (*provider.DirectWriter)(nil), c, "a write that has completed may not be visible")
	}
}

func TestAReadComesFromReadOnlyMemoryAndAStaleOneFailsAlone(t *testing.T) {
	p := newPair(t, efatest.Options{Seed: 1})
	reader, owner := p.from.Conn.(provider.Direct), p.to.Conn.(provider.Direct)
	src, err := unix.Mmap(-1, 0, 3<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(src)) })
	_, _ = rand.NewChaCha8([32]byte{}).Read(src) // it never fails
	require.NoError(t, unix.Mprotect(src, unix.PROT_READ))

	dst := make([]byte, len(src))
	key, ok := owner.Expose(src)
	require.True(t, ok)
	read := func(size int) error {
		clear(dst)
		done := p.from.Reads
		reader.Read(dst[:size], key, 1)
		p.a.Await("CopyDone, with no help from the owner", func() bool { return p.from.Reads > done })
		return p.from.ReadErr
	}
	for _, size := range []int{1, maxBody + 1, common.MinRegistered - 1, common.MinRegistered, len(src)} {
		require.NoError(t, read(size))
		require.True(t, bytes.Equal(src[:size], dst[:size]), "%d bytes", size)
	}

	owner.Revoke(key)
	require.ErrorIs(t, read(len(src)), notExposed)
	assert.Equal(t, len(dst), bytes.Count(dst, []byte{0}))
	require.True(t, send(p.from, nil))
	p.await("the connection to carry on", func() bool { return p.to.Frames == 1 })
}

// The stand-in aborts if a region is freed while the device is using it.
func TestClosingInTheMiddleOfATransferFreesItsRegionLast(t *testing.T) {
	p := newPair(t, efatest.Options{Profile: efatest.Gen1, Seed: 1})
	key, ok := p.to.Conn.(provider.Direct).Expose(make([]byte, 8<<20))
	require.True(t, ok)
	p.from.Conn.(provider.Direct).Read(make([]byte, 8<<20), key, 1)
	require.Equal(t, transferDepth, p.a.device().ops.Len())
	p.a.Shutdown()
	assert.Zero(t, p.from.Reads)
	assert.Zero(t, p.a.nic.Counters().Regions)
}
