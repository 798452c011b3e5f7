package backend

import (
	"bytes"
	"crypto/rand"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAStageDeliversOnlyItsMessage(t *testing.T) {
	const room = 300
	for offset := range wordSize {
		for size := range room + 1 {
			memory := make([]byte, 2*room)
			s := newStage(memory[offset:][:room])
			rand.Read(s.own)
			want := slices.Concat(make([]byte, offset), s.own[:size], make([]byte, len(memory)-offset-size))
			s.deliver(size)
			require.True(t, bytes.Equal(want, memory), "%d bytes at %d", size, offset)
		}
	}
}
