package fabric_test

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

func ownRegion(t *testing.T, buf []byte) (*fabric.Peer, fabric.Key) {
	e := openOnLoopback(t, fabric.Config{})
	region, err := e.Register(buf, fabric.RemoteAtomic)
	require.NoError(t, err)
	self, err := e.Connect(t.Context(), e.Addr())
	require.NoError(t, err)
	return self, region.Key()
}

func truth[T memory.Number](b bool) T {
	if b {
		return 1
	}
	return 0
}

// checkOps tries each operation on every pair of the values, against Go's own operators.
func checkOps[T memory.Number](t *testing.T, values []T, ops map[fabric.AtomicOp]func(a, b T) T) {
	ops[fabric.AtomicSum] = func(a, b T) T { return a + b }
	ops[fabric.AtomicProduct] = func(a, b T) T { return a * b }
	ops[fabric.AtomicMin] = func(a, b T) T { return min(a, b) }
	ops[fabric.AtomicMax] = func(a, b T) T { return max(a, b) }
	ops[fabric.AtomicLogicalAnd] = func(a, b T) T { return truth[T](a != 0 && b != 0) }
	ops[fabric.AtomicLogicalOr] = func(a, b T) T { return truth[T](a != 0 || b != 0) }
	ops[fabric.AtomicLogicalXor] = func(a, b T) T { return truth[T]((a != 0) != (b != 0)) }
	ops[fabric.AtomicRead] = func(a, _ T) T { return a }
	ops[fabric.AtomicWrite] = func(_, b T) T { return b }
	ops[fabric.AtomicCompareAndSwap] = func(a, b T) T { return map[bool]T{true: b, false: a}[a == values[1]] }
	numbers := make([]T, len(values))
	self, key := ownRegion(t, memory.Bytes(numbers))
	for op, combine := range ops {
		for _, operand := range values {
			copy(numbers, values)
			a := fabric.Atomic[T]{Op: op, Old: make([]T, len(values))}
			if op != fabric.AtomicRead {
				a.Operands = slices.Repeat([]T{operand}, len(values))
			}
			if op == fabric.AtomicCompareAndSwap {
				a.Expected = slices.Repeat(values[1:2], len(values))
			}
			_, err := fabric.PostAtomic(self, key, a).Wait(t.Context())
			require.NoError(t, err)
			assert.Equal(t, values, a.Old)
			for i, was := range values {
				assert.Equal(t, combine(was, operand), numbers[i], "operation %d on %T %v and %v", op, was, was, operand)
			}
		}
	}
}

func checkIntegerOps[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](t *testing.T) {
	top := T(1) << (8*memory.SizeOf[T]() - 1)
	checkOps(t, []T{0, 1, 5, top - 1, top, ^T(0)}, map[fabric.AtomicOp]func(a, b T) T{
		fabric.AtomicAnd: func(a, b T) T { return a & b },
		fabric.AtomicOr:  func(a, b T) T { return a | b },
		fabric.AtomicXor: func(a, b T) T { return a ^ b },
	})
}

func TestEachAtomicOperationOnEachType(t *testing.T) {
	for _, check := range []func(*testing.T){
		checkIntegerOps[int8], checkIntegerOps[int16], checkIntegerOps[int32], checkIntegerOps[int64],
		checkIntegerOps[uint8], checkIntegerOps[uint16], checkIntegerOps[uint32], checkIntegerOps[uint64],
	} {
		check(t)
	}
	checkOps(t, []float32{0, 1, -2.5, 0.1, math.MaxFloat32}, map[fabric.AtomicOp]func(a, b float32) float32{})
	checkOps(t, []float64{0, 1, -2.5, 0.1, math.MaxFloat64}, map[fabric.AtomicOp]func(a, b float64) float64{})
}

func TestASenselessAtomicNamesTheMend(t *testing.T) {
	self, key := ownRegion(t, memory.Bytes(make([]float32, 1000)))
	one := make([]float32, 1)
	for want, a := range map[string]fabric.Atomic[float32]{
		"needs integers":           {Op: fabric.AtomicXor, Operands: one},
		"no such atomic operation": {Op: 99, Operands: one},
		"takes only Old":           {Op: fabric.AtomicRead, Operands: one},
		"one of Expected":          {Op: fabric.AtomicCompareAndSwap, Operands: one},
		"give Old room":            {Operands: make([]float32, 2), Old: one},
		"limit is 2000: split it":  {Operands: make([]float32, 501)},
		"the offset is -4":         {Offset: -4, Operands: one},
	} {
		_, err := fabric.PostAtomic(self, key, a).Wait(t.Context())
		assert.ErrorContains(t, err, want)
	}
}

// The first of each pair spans a page that is not in memory, so it waits for a job, and the second need not.
func TestAtomicsApplyInTheOrderPosted(t *testing.T) {
	page := os.Getpagesize()
	buf, err := unix.Mmap(-1, 0, 64*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(buf)) })
	_ = unix.Madvise(buf, unix.MADV_NOHUGEPAGE) // it fails only if there are none
	self, key := ownRegion(t, buf)
	for at := page - 8; at < len(buf)-page; at += 2 * page {
		buf[at] = 0
		require.False(t, memory.Resident(buf[at:at+16]))
		first := fabric.PostAtomic(self, key, fabric.Atomic[uint64]{Op: fabric.AtomicWrite, Offset: int64(at), Operands: []uint64{1, 1}})
		old, err := self.Swap(t.Context(), key, int64(at), 2)
		require.NoError(t, err)
		require.EqualValues(t, 1, old)
		_, err = first.Wait(t.Context())
		require.NoError(t, err)
	}
}

func TestAnUnalignedAtomicNeedsItsRight(t *testing.T) {
	buf := memory.Bytes(make([]uint64, 2))
	self, strict := ownRegion(t, buf)
	add := fabric.Atomic[uint32]{Offset: 6, Operands: []uint32{0x01020304}}
	_, err := fabric.PostAtomic(self, strict, add).Wait(t.Context())
	require.ErrorIs(t, err, fabric.ErrMisaligned)

	e := openOnLoopback(t, fabric.Config{})
	_, err = e.Register(buf, fabric.RemoteUnaligned)
	require.ErrorContains(t, err, "RemoteUnaligned needs")
	lax, err := e.Register(buf, fabric.RemoteAtomic|fabric.RemoteUnaligned)
	require.NoError(t, err)
	self, err = e.Connect(t.Context(), e.Addr())
	require.NoError(t, err)
	for range 2 {
		_, err = fabric.PostAtomic(self, lax.Key(), add).Wait(t.Context())
		require.NoError(t, err)
	}
	assert.Equal(t, []byte{0, 8, 6, 4, 2, 0}, buf[5:11])
}
