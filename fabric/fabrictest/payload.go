package fabrictest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
)

const (
	maxPayload = 8 << 20
	numOffsets = 1<<20 - 3 // a prime, so that ids seldom share an offset
)

// noise is where every payload is cut from. Copying and comparing it is quick even
// under the race detector, as a loop over bytes is not.
var noise = sync.OnceValue(func() []byte {
	noise := make([]byte, maxPayload+numOffsets)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	return noise
})

func noiseFor(id, size int) []byte { return noise()[id*61%numOffsets:][:size] }

// payload returns new bytes that depend only on id.
func payload(id, size int) []byte { return bytes.Clone(noiseFor(id, size)) }

// compare says how got differs from payload(id, size).
func compare(got []byte, id, size int) error {
	want := noiseFor(id, size)
	if len(got) != size {
		return fmt.Errorf("has %d bytes, want %d", len(got), size)
	}
	if bytes.Equal(got, want) {
		return nil
	}
	at := 0
	for got[at] == want[at] {
		at++
	}
	return fmt.Errorf("differs at byte %d of %d", at, size)
}

// scribbleID is an id that no message uses.
const scribbleID = 1_000_003

// scribble reuses a buffer, as its owner may.
func scribble(buf []byte) { copy(buf, noiseFor(scribbleID, len(buf))) }

// scribbled says whether buf is as scribble left it.
func scribbled(buf []byte) bool { return compare(buf, scribbleID, len(buf)) == nil }
