//go:build !rdmavm

package verbs_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/engine"
	"github.com/weft-fabric/weft/internal/testutil/verbstest"
)

func sparse(t *testing.T, size int) []byte {
	buf, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(buf)) })
	return buf
}

func TestALargeRegionIsRegisteredOnlyWhereItIsUsed(t *testing.T) {
	t.Parallel()
	const size, window = 1024 * mib, 80 * mib
	from, into := sparse(t, size), sparse(t, size)
	p := newPair(t, verbstest.Options{}, 1)
	register(t, p.a, from, fabric.RemoteRead)
	register(t, p.b, into, fabric.RemoteWrite)
	beforeA, beforeB := p.a.total(bytesRegistered), p.b.total(bytesRegistered)
	for _, step := range []struct{ at, length, registered int }{
		{128*mib + 1, 20_000, window},
		{191 * mib, 2 * mib, window}, // across the start of the next window
		{size - mib, mib, window + 64*mib},
		{130 * mib, mib, window + 64*mib},
	} {
		copy(from[step.at:], noise(step.length))
		p.pass(from[step.at:][:step.length], into[step.at:][:step.length])
		assert.Equal(t, step.registered, p.a.total(bytesRegistered)-beforeA)
		assert.Equal(t, step.registered, p.b.total(bytesRegistered)-beforeB)
	}
}

func TestAMessageLongerThanAWindowIsRegisteredOnlyTheFirstTime(t *testing.T) {
	t.Parallel()
	const length = 96 * mib
	for size, registered := range map[int]int{128 * mib: 128 * mib, 1024 * mib: 160 * mib} {
		from, into := sparse(t, size), sparse(t, length)
		p := newPair(t, verbstest.Options{SkipPayload: true}, 1)
		register(t, p.a, from, fabric.RemoteRead)
		before := p.a.total(bytesRegistered)
		for range 2 {
			p.wait(p.toA.PostRecv(0, into), p.toB.PostSend(0, from[:length]))
			assert.Equal(t, registered, p.a.total(bytesRegistered)-before)
		}
	}
}

func TestARemappableRegionSharesNoRegistration(t *testing.T) {
	t.Parallel()
	const rights = fabric.RemoteRead | fabric.RemoteWrite | fabric.Access(engine.Remappable)
	p := newPair(t, verbstest.Options{}, 1)
	from, into, idle := noise(mib), make([]byte, mib), p.a.total(regions)
	source := register(t, p.a, from, rights)
	register(t, p.b, into, rights)
	await(t, "a lease", func() bool {
		return p.toA.Read(t.Context(), source.Key(), 0, make([]byte, 100)) == nil && p.b.total(bytesRead) > 0
	})
	for range 2 {
		beforeA, beforeB := p.a.total(bytesRegistered), p.b.total(bytesRegistered)
		p.pass(from, into)
		assert.Equal(t, mib, p.a.total(bytesRegistered)-beforeA)
		assert.Equal(t, mib, p.b.total(bytesRegistered)-beforeB)
	}

	register(t, p.a, from, rights)
	assert.Equal(t, idle, p.a.total(regions), "a new region at the same addresses must not lease the old pages")
	clear(into)
	require.NoError(t, p.toA.Read(t.Context(), source.Key(), 0, into))
	assert.True(t, bytes.Equal(from, into))
}
