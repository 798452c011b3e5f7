package common

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

func FuzzFrame(f *testing.F) {
	whole := make([]byte, FrameHeader+3)
	PutFrame(whole, &provider.Head{1}, []byte("abc"))
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		if head, body, rest := cutFrame(data, provider.MinBody); head != nil {
			again := make([]byte, len(data))
			require.Equal(t, data, append(again[:PutFrame(again, head, body)], rest...))
		}
	})
}
