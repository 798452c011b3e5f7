package memory

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const mappedSize = 1 << 20

func mapFile(t *testing.T, protection int) ([]byte, *os.File) {
	file, err := os.Create(filepath.Join(t.TempDir(), "mapped"))
	require.NoError(t, err)
	require.NoError(t, file.Truncate(mappedSize))
	b, err := unix.Mmap(int(file.Fd()), 0, mappedSize, protection, unix.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, unix.Munmap(b))
		require.NoError(t, file.Close())
	})
	return b, file
}

func TestATruncatedFileFailsOnlyPastItsEnd(t *testing.T) {
	b, file := mapFile(t, unix.PROT_READ|unix.PROT_WRITE)
	const kept = mappedSize / 2
	require.NoError(t, file.Truncate(kept))
	heap := make([]byte, mappedSize)
	for _, part := range [][]byte{b[:kept], b[1 : kept+1], b} {
		sound := len(part) == kept && &part[0] == &b[0]
		assert.Equal(t, sound, Copy(heap, part))
		assert.Equal(t, sound, Copy(part, heap))
		assert.Equal(t, sound, Readable(part))
		assert.Equal(t, sound, Writable(part))
	}
}

func TestAReadOnlyMappingCannotBeWritten(t *testing.T) {
	b, _ := mapFile(t, unix.PROT_READ)
	assert.True(t, Readable(b))
	assert.False(t, Writable(b))
	assert.False(t, Copy(b, []byte{1}))
	assert.Equal(t, Protection{Read: true}, ProtectionOf(b))
}

func TestProtectionCoversEveryPage(t *testing.T) {
	b, _ := mapFile(t, unix.PROT_READ|unix.PROT_WRITE)
	const third = 256 << 10
	require.NoError(t, unix.Mprotect(b[third:2*third], unix.PROT_NONE))
	assert.Equal(t, Protection{true, true}, ProtectionOf(b[:third]))
	assert.Equal(t, Protection{true, true}, ProtectionOf(b[2*third:]))
	assert.Equal(t, Protection{}, ProtectionOf(b))
}

func TestTheHeapIsKnownAsItGrows(t *testing.T) {
	mapped, _ := mapFile(t, unix.PROT_READ)
	grown := make([]byte, 4*arenaSize)[3*arenaSize:]
	for range 16 {
		Safe(grown)
		require.False(t, Safe(mapped))
	}
	assert.True(t, InHeap(grown))
	assert.True(t, InHeap(nil))
	assert.Less(t, heapSize.Load(), uintptr(6*arenaSize))
}

func TestOtherPanicsPassThrough(t *testing.T) {
	assert.PanicsWithValue(t, "a bug", func() { Try(func() { panic("a bug") }) })
}

func TestAGuardedCopyDoesNotAllocate(t *testing.T) {
	b, _ := mapFile(t, unix.PROT_READ|unix.PROT_WRITE)
	assert.Zero(t, testing.AllocsPerRun(10, func() { require.True(t, Copy(b[:8], b[8:]) && Readable(b) && Writable(b)) }))
}

func FuzzMapping(f *testing.F) {
	f.Add("1000-3000 rw-p 00000000 00:00 0 ")
	f.Add("3000-4000 r--s 00000000 08:01 77    /a file")
	f.Fuzz(func(t *testing.T, line string) {
		if m, ok := parseMapping(line); ok {
			assert.Less(t, m.start, m.end)
			assert.True(t, !m.anonymous || strings.Contains(line, " 0"), "a file was taken for the heap")
		}
	})
}
