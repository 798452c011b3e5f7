package rma

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/sys/memory"
)

// Two endpoints that register the same memory share no lock.
func TestShortNumbersChangeAtomicallyWithoutALock(t *testing.T) {
	const rounds = 100_003
	for _, size := range []int{1, 2} {
		words := []uint64{^uint64(0), ^uint64(0)}
		all := memory.Bytes(words)
		numbers := all[size : 16-size]
		clear(numbers)
		ones, want := make([]byte, len(numbers)), append([]byte(nil), all...)
		for i := 0; i < len(numbers); i += size {
			ones[i] = 1
			putLittleEndian(want[size+i:][:size], 2*rounds)
		}
		var endpoints sync.WaitGroup
		for range 2 {
			endpoints.Go(func() {
				a, old := inlineAccess{op: Sum, element: Element(size), data: ones}, make([]byte, len(numbers))
				for range rounds {
					a.applyVector(numbers, old, RemoteAtomic)
				}
			})
		}
		endpoints.Wait()
		assert.Equal(t, want, all, "numbers of %d bytes", size)
	}
}
