package fabricnet

import (
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

// mapFile returns size bytes of memory, which faults past the first valid.
func mapFile(t *testing.T, size, valid, protection int) []byte {
	file, err := os.CreateTemp(t.TempDir(), "")
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(int64(valid)))
	mapped, err := syscall.Mmap(int(file.Fd()), 0, size, protection, syscall.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, syscall.Munmap(mapped)) })
	return mapped
}

const readWrite = syscall.PROT_READ | syscall.PROT_WRITE

func TestBadMemoryFailsOneCallToAnotherProcess(t *testing.T) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			e := open(t, fabric.Config{Provider: provider})
			_, dial := echoing(t, e, provider)
			c := dial()
			for _, size := range []int{64, maxData, mib} {
				truncated, readOnly := mapFile(t, size, 0, readWrite), mapFile(t, size, size, syscall.PROT_READ)
				for range 2 * firstCredit / maxData { // enough to use up credit that was not given back
					n, err := c.Write(truncated)
					require.ErrorIs(t, err, fabric.ErrFault)
					require.Zero(t, n)
				}
				write(t, c, []byte("intact"))
				for _, bad := range [][]byte{truncated, readOnly} {
					n, err := c.Read(bad)
					require.ErrorIs(t, err, fabric.ErrFault)
					require.Zero(t, n)
				}
				expect(t, c, []byte("intact"))
			}
			assert.NoError(t, e.Close(), "Write has reported each failure")
		})
	}
}

func TestBadMemoryFailsOneLargeTransfer(t *testing.T) {
	onEachMedium(t, func(t *testing.T, r rig) {
		a, b := r.pair()
		data, mapped := noise(mib), mapFile(t, mib, mib, readWrite)
		reading := blocked(t, func(p []byte) (int, error) { return io.ReadFull(b, p) }, mapped)
		n, err := a.Write(mapFile(t, mib, 0, readWrite))
		require.ErrorIs(t, err, fabric.ErrFault)
		require.Zero(t, n)
		write(t, a, data)
		require.NoError(t, (<-reading).err)
		require.True(t, string(mapped) == string(data), "the bytes differ")

		reading = blocked(t, b.Read, mapFile(t, mib, 0, readWrite))
		writing := start(a.Write, data)
		require.ErrorIs(t, (<-reading).err, fabric.ErrFault)
		expect(t, b, data)
		require.NoError(t, (<-writing).err)
	})
}
