package seal

import (
	"encoding/binary"
	"errors"

	"github.com/weft-fabric/weft/internal/container/block"
)

// ErrAltered says that the stream is not what was sent. Nothing more can be read from it.
var ErrAltered = errors.New("a sealed record failed its check")

// A Reader opens records in its own buffer, so that only checked bytes leave it. It holds no
// memory while it is empty.
type Reader struct {
	keys   keySchedule
	buffer *block.Block
	plain  []byte // opened, and not yet taken
	sealed []byte // arrived, and not yet opened; its capacity runs to the buffer's end
	failed bool
}

// NewReader starts a stream.
func NewReader(secret [32]byte) *Reader { return &Reader{keys: keySchedule{secret: secret[:]}} }

// Room returns where more of the stream goes, while the Reader is not Ready. Filled must follow.
func (r *Reader) Room() []byte {
	if r.buffer == nil {
		r.buffer = block.Get(bufferSize)
	}
	if len(r.sealed) == 0 || cap(r.sealed) < bufferSize/2 {
		r.sealed = r.buffer.Bytes[:copy(r.buffer.Bytes, r.sealed)]
	}
	return r.sealed[len(r.sealed):cap(r.sealed)]
}

// Filled says how much was put there.
func (r *Reader) Filled(n int) {
	r.sealed = r.sealed[:len(r.sealed)+n]
	r.freeIfEmpty()
}

// Buffered counts the bytes that have arrived and are not yet taken.
func (r *Reader) Buffered() int { return len(r.plain) + len(r.sealed) }

// Ready reports whether Next has bytes, or an error.
func (r *Reader) Ready() bool {
	if len(r.plain) > 0 || r.failed {
		return true
	}
	if len(r.sealed) < headerSize {
		return false
	}
	size, sound := r.header()
	return !sound || len(r.sealed) >= size
}

func (r *Reader) header() (size int, sound bool) {
	n := binary.LittleEndian.Uint16(r.sealed)
	return int(n) + overhead, n == ^binary.LittleEndian.Uint16(r.sealed[2:]) && n > 0 && n <= maxPlain
}

// Next returns the next checked bytes of a Reader that is Ready. They hold until Take.
func (r *Reader) Next() ([]byte, error) {
	if len(r.plain) == 0 && !r.failed {
		r.failed = !r.open()
	}
	if r.failed {
		return nil, ErrAltered
	}
	return r.plain, nil
}

func (r *Reader) open() bool {
	size, sound := r.header()
	if !sound {
		return false
	}
	aead, nonce := r.keys.next()
	record := r.sealed[headerSize:size]
	plain, err := aead.Open(record[:0], nonce, record, nil)
	r.plain, r.sealed = plain, r.sealed[size:]
	return err == nil
}

// Take drops the first n bytes of what Next returned.
func (r *Reader) Take(n int) {
	r.plain = r.plain[n:]
	r.freeIfEmpty()
}

func (r *Reader) freeIfEmpty() {
	if r.Buffered() == 0 {
		r.buffer.Free()
		r.buffer, r.plain, r.sealed = nil, nil, nil
	}
}
