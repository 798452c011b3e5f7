package lab

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
)

// Payloads are windows onto one endless tape of noise, so making one costs
// nothing and checking one costs a comparison. Payload n starts at word n, and
// each word holds its own number, so a misplaced message names itself.
const (
	word = 8
	// The period is prime, so that no chunk size is a multiple of it.
	periodBits = 17
	period     = 1<<periodBits - 1
)

var tape struct {
	sync.Mutex
	bytes []byte
}

// Payload returns the bytes of message number n. They must not be modified.
func Payload(n, size int) []byte {
	start := n % period * word
	tape.Lock()
	defer tape.Unlock()
	if tape.bytes == nil {
		for i := range uint64(period) {
			tape.bytes = binary.LittleEndian.AppendUint64(tape.bytes, scramble(i)<<periodBits|i)
		}
	}
	if start+size > len(tape.bytes) {
		tape.bytes = bytes.Repeat(tape.bytes[:period*word], 2+size/(period*word))
	}
	return tape.bytes[start : start+size : start+size]
}

// CheckPayload says how got differs from Payload(n, size), if it does.
func CheckPayload(got []byte, n, size int) error {
	want := Payload(n, size)
	if bytes.Equal(got, want) {
		return nil
	}
	if len(got) >= word {
		other := int(binary.LittleEndian.Uint64(got) & period)
		if other != n%period && bytes.Equal(got, Payload(other, len(got))) {
			return fmt.Errorf("payload %d came in place of %d", other, n%period)
		}
	}
	if len(got) != size {
		return fmt.Errorf("payload %d has %d bytes in place of %d", n, len(got), size)
	}
	at := 0
	for got[at] == want[at] {
		at++
	}
	return fmt.Errorf("payload %d is corrupt from byte %d of %d", n, at, size)
}

// scramble is the output function of SplitMix64.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
