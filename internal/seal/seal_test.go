package seal

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var secret = [32]byte{1}

func recordsOf(w *Writer, pieces ...[]byte) (records [][]byte) {
	for _, piece := range pieces {
		for len(piece) > 0 {
			piece = piece[w.Seal(piece):]
			records = append(records, bytes.Clone(w.Pending()))
			w.Sent(len(w.Pending()))
		}
	}
	return records
}

// open feeds a stream to a Reader, at most step bytes at a time.
func open(r *Reader, stream []byte, step func() int) (plain []byte, err error) {
	for len(stream) > 0 || r.Ready() {
		if !r.Ready() {
			n := copy(r.Room(), stream[:min(len(stream), step())])
			r.Filled(n)
			stream = stream[n:]
			continue
		}
		next, err := r.Next()
		if err != nil {
			return plain, err
		}
		n := min(len(next), step())
		plain = append(plain, next[:n]...)
		r.Take(n)
	}
	return plain, nil
}

func atOnce() int { return bufferSize }

func TestAStreamComesThroughHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8(secret).Read(data)
	var pieces [][]byte
	for rest := data; len(rest) > 0; {
		n := min(len(rest), 1+random.IntN(1<<random.IntN(21)))
		pieces, rest = append(pieces, rest[:n]), rest[n:]
	}
	w, r := NewWriter(secret, nil), NewReader(secret)
	stream := slices.Concat(recordsOf(w, pieces...)...)
	assert.NotContains(t, string(stream), string(data[:16]))
	got, err := open(r, stream, func() int { return 1 + random.IntN(1<<random.IntN(19)) })
	require.NoError(t, err)
	assert.True(t, bytes.Equal(data, got))
	assert.Nil(t, w.buffer)
	assert.Nil(t, r.buffer)
}

func TestNothingButWhatWasSentComesThrough(t *testing.T) {
	pieces := [][]byte{[]byte("first"), []byte("other"), []byte("third")}
	sent := recordsOf(NewWriter(secret, nil), pieces...)
	streams := map[string][]byte{
		"repeated":  slices.Concat(sent[0], sent[0], sent[1]),
		"reordered": slices.Concat(sent[0], sent[2], sent[1]),
		"dropped":   slices.Concat(sent[0], sent[2]),
		"cut":       slices.Concat(sent[0], sent[1][:10], sent[2]),
		"reflected": slices.Concat(sent[0], recordsOf(NewWriter([32]byte{2}, nil), pieces...)[1]),
	}
	for bit := range 8 * len(sent[1]) {
		stream := slices.Concat(sent...)
		stream[len(sent[0])+bit/8] ^= 1 << (bit % 8)
		streams["altered "+string(rune(bit))] = stream
	}
	for name, stream := range streams {
		r := NewReader(secret)
		got, err := open(r, stream, atOnce)
		assert.ErrorIs(t, err, ErrAltered, name)
		assert.Equal(t, "first", string(got), name)
		_, err = r.Next()
		assert.ErrorIs(t, err, ErrAltered, "it must stay failed")
	}
}

func TestTheKeyChangesAtBothEnds(t *testing.T) {
	w, r := NewWriter(secret, nil), NewReader(secret)
	_, err := open(r, recordsOf(w, []byte("a"))[0], atOnce)
	require.NoError(t, err)
	w.keys.count, r.keys.count = recordsPerKey-1, recordsPerKey-1
	before := w.keys.aead
	got, err := open(r, slices.Concat(recordsOf(w, []byte("b"), []byte("c"))...), atOnce)
	require.NoError(t, err)
	assert.Equal(t, "bc", string(got))
	assert.NotSame(t, before, w.keys.aead)
}

func FuzzReader(f *testing.F) {
	const text = "the only bytes that were sealed"
	f.Add(slices.Concat(recordsOf(NewWriter(secret, nil), []byte(text[:9]), []byte(text[9:]))...), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		got, _ := open(NewReader(secret), stream, func() int { return 1 + int(step) })
		require.True(t, bytes.HasPrefix([]byte(text), got))
	})
}
