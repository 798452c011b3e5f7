package fabrictest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
)

const (
	maxPayload = 8 << 20
	numOffsets = 1<<20 - 3 // a prime, so that ids seldom share an offset
	noiseSize  = maxPayload + 1<<20
)

// Every payload is a slice of noise. Copying and comparing it is quick even
// under the race detector, as a loop over bytes is not. Each word is its own number,
// scrambled, so a slice reveals its offset.
var noise = sync.OnceValue(func() []byte {
	noise := make([]byte, noiseSize)
	for i := range noiseSize / 8 {
		binary.LittleEndian.PutUint64(noise[8*i:], scramble(uint64(i)+1, scrambler))
	}
	return noise
})

// The product of these is 1, so scrambling with one undoes the other.
const scrambler, unscrambler = 0x9e3779b97f4a7c15, 0xf1de83e19937733d

func scramble(x, factor uint64) uint64 {
	x *= factor
	return (x ^ x>>32) * factor
}

// findInNoise gives the offset in noise that b, of at least 15 bytes, claims.
func findInNoise(b []byte) (offset int, ok bool) {
	for skip := range 8 {
		word := scramble(binary.LittleEndian.Uint64(b[skip:]), unscrambler) - 1
		if word < noiseSize/8 && 8*int(word) >= skip {
			return 8*int(word) - skip, true
		}
	}
	return 0, false
}

func commonPrefix(a, b []byte) (n int) {
	limit := min(len(a), len(b))
	for _, step := range []int{limit, 4096, 64, 1} {
		for n < limit && n+step <= limit && bytes.Equal(a[n:n+step], b[n:n+step]) {
			n += step
		}
	}
	return n
}

func noiseFor(id, size int) []byte { return noise()[id*61%numOffsets:][:size] }

// payload returns new bytes that depend only on id.
func payload(id, size int) []byte { return bytes.Clone(noiseFor(id, size)) }

// compare says how got differs from payload(id, size).
func compare(got []byte, id, size int) error {
	want := noiseFor(id, size)
	if len(got) != size {
		return fmt.Errorf("has %d bytes, want %d", len(got), size)
	}
	if at := commonPrefix(got, want); at < size {
		return fmt.Errorf("differs at byte %d of %d", at, size)
	}
	return nil
}

// isMixOf says whether each byte of got is the one at its place in a or in b.
func isMixOf(got, a, b []byte) bool {
	for at := 0; at < len(got); {
		n := max(commonPrefix(got[at:], a[at:]), commonPrefix(got[at:], b[at:]))
		if n == 0 {
			return false
		}
		at += n
	}
	return true
}

// scribbleID is an id that no message uses.
const scribbleID = 1_000_003

// scribble overwrites a buffer, as an owner that reuses it would.
func scribble(buf []byte) { copy(buf, noiseFor(scribbleID, len(buf))) }

// scribbled says whether buf is as scribble left it.
func scribbled(buf []byte) bool { return compare(buf, scribbleID, len(buf)) == nil }
