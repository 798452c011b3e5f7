package wire

import (
	"encoding/binary"
	"math"
)

// AppendUint64 adds what [Reader.Uint64] reads.
func AppendUint64(b []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(b, n) }

// AppendLength adds what [Reader.Length] reads.
func AppendLength(b []byte, n int) []byte { return AppendUint64(b, uint64(n)) }

// AppendText adds what [Reader.Text] reads. s is at most 255 bytes long.
func AppendText(b []byte, s string) []byte { return append(append(b, byte(len(s))), s...) }

// A Reader takes fields from untrusted bytes. Past the end it gives zeros, so a
// parser need check only once.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads from b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Fill reads len(dst) bytes.
func (r *Reader) Fill(dst []byte) {
	n := copy(dst, r.rest)
	r.rest = r.rest[n:]
	r.Require(n == len(dst))
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	var b [1]byte
	r.Fill(b[:])
	return b[0]
}

// Uint64 reads eight bytes.
func (r *Reader) Uint64() uint64 {
	var b [8]byte
	r.Fill(b[:])
	return binary.LittleEndian.Uint64(b[:])
}

// Length reads a number that a slice's length could be.
func (r *Reader) Length() int {
	n := r.Uint64()
	r.Require(n <= math.MaxInt)
	return int(n & math.MaxInt)
}

// Text reads a string of at most limit bytes.
func (r *Reader) Text(limit int) string {
	b := make([]byte, r.Byte())
	r.Require(len(b) <= limit)
	r.Fill(b)
	return string(b)
}

// Next reads n bytes, without copying them.
func (r *Reader) Next(n int) []byte {
	r.Require(n <= len(r.rest))
	next := r.rest[:min(n, len(r.rest))]
	r.rest = r.rest[len(next):]
	return next
}

// Rest reads all that is left, without copying it.
func (r *Reader) Rest() []byte {
	rest := r.rest
	r.rest = nil
	return rest
}

// Require makes the Reader fail unless ok.
func (r *Reader) Require(ok bool) { r.failed = r.failed || !ok }

// Done reports whether every field was sound and nothing is left over.
func (r *Reader) Done() bool { return !r.failed && len(r.rest) == 0 }
