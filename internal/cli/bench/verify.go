package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// A verifier gives each message contents that depend on its direction, its place
// in the stream and the offset, so that nothing stale or misplaced passes for it.
type verifier struct {
	role           Role
	sent, received uint64
	want           []byte
}

func newVerifier(role Role, size int) *verifier {
	return &verifier{role: role, want: make([]byte, size)}
}

// fill makes buf the next message to send.
func (v *verifier) fill(buf []byte) {
	v.sent++
	pattern(buf, v.sent<<1|uint64(v.role))
}

// check reports whether got is the next message from the other side.
func (v *verifier) check(got []byte) error {
	v.received++
	if len(got) != len(v.want) {
		return fmt.Errorf("verify: message %d has %d bytes, not %d", v.received, len(got), len(v.want))
	}
	pattern(v.want, v.received<<1|uint64(v.role^1))
	if bytes.Equal(got, v.want) {
		return nil
	}
	at := 0
	for got[at] == v.want[at] {
		at++
	}
	return fmt.Errorf("verify: message %d of %d bytes has %#02x at offset %d, not %#02x", v.received, len(got), got[at], at, v.want[at])
}

func pattern(buf []byte, seed uint64) {
	// Any two odd constants would do; these are SplitMix64's.
	const scatter, step = 0xbf58476d1ce4e5b9, 0x9e3779b97f4a7c15
	word := seed * scatter
	for ; len(buf) >= 8; buf = buf[8:] {
		binary.LittleEndian.PutUint64(buf, word)
		word += step
	}
	for i := range buf {
		buf[i] = byte(word >> (8 * i))
	}
}
