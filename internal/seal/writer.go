package seal

import (
	"encoding/binary"

	"github.com/weft-fabric/weft/internal/container/block"
)

// A Writer holds records until they have been sent, and no memory otherwise.
type Writer struct {
	keys   keySchedule
	buffer *block.Block
	sent   int
}

// NewWriter starts a stream. The bytes that are still to be sent before it go as they are.
func NewWriter(secret [32]byte, before []byte) *Writer {
	w := &Writer{keys: keySchedule{secret: secret[:]}}
	if len(before) > 0 {
		w.buffer = block.Get(len(before))
		copy(w.buffer.Bytes, before)
	}
	return w
}

// Seal makes records of as much of plain as there is room for, and returns how much.
func (w *Writer) Seal(plain []byte) (taken int) {
	if w.buffer == nil && len(plain) > 0 {
		w.buffer = block.Get(bufferSize)
		w.buffer.Bytes = w.buffer.Bytes[:0]
	}
	for taken < len(plain) {
		out := w.buffer.Bytes
		n := min(len(plain)-taken, maxPlain, cap(out)-len(out)-overhead)
		if n <= 0 {
			break
		}
		out = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(out, uint16(n)), ^uint16(n))
		aead, nonce := w.keys.next()
		w.buffer.Bytes = aead.Seal(out, nonce, plain[taken:taken+n], nil)
		taken += n
	}
	return taken
}

// Pending returns the bytes to send.
func (w *Writer) Pending() []byte {
	if w.buffer == nil {
		return nil
	}
	return w.buffer.Bytes[w.sent:]
}

// Sent drops the first n of them.
func (w *Writer) Sent(n int) {
	w.sent += n
	if len(w.Pending()) == 0 {
		w.buffer.Free()
		w.buffer, w.sent = nil, 0
	}
}
