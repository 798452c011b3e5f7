//go:build !race

package fabricnet

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The race detector makes pools forget, so this runs without it.
func TestAWarmStreamDoesNotAllocate(t *testing.T) {
	const trips = 200
	for _, size := range []int{64, 32 * kib} {
		a, b := newRig(t, onShm).pair()
		buf := make([]byte, size)
		allocs := testing.AllocsPerRun(20, func() {
			for range trips {
				_ = a.SetDeadline(never())
				_, _ = a.Write(buf)
				if _, err := io.ReadFull(b, buf); err != nil {
					t.Fatal(err)
				}
			}
		})
		// The drain goroutine may allocate a little each time that it wakes.
		assert.Less(t, allocs, trips/20.0, "in %d transfers of %d bytes", trips, size)
	}
}
