package rma

import (
	"encoding/binary"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAtomicsAreAtomicForTheTargetsOwnGoroutines(t *testing.T) {
	const adds = 20_000
	word := make([]byte, 16)[:8]
	var adders sync.WaitGroup
	for range 4 {
		adders.Go(func() {
			for range adds {
				FetchAdd.applyTo(word, 1, 0)
			}
		})
	}
	adders.Wait()
	assert.EqualValues(t, 4*adds, binary.NativeEndian.Uint64(word))
}
