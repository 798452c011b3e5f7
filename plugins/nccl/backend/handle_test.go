package backend

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

func TestOnlyTheKeyOpensAHandle(t *testing.T) {
	t.Setenv("WEFT_KEY", "a key")
	s, err := sessions.get(loopbackSession(t))
	require.NoError(t, err)
	own := s.address()
	h, err := newHandle(own, s.key, strings.Repeat("n", 99))
	require.NoError(t, err)
	assert.False(t, bytes.Contains(h[:], own.Secret[:]))
	assert.Len(t, h.name(), nameSize)

	addr, err := h.addr("a key", own.Node)
	require.NoError(t, err)
	assert.Equal(t, s.endpoint.Addr().String(), addr.String())
	_, err = h.addr("", own.Node)
	assert.ErrorContains(t, err, "WEFT_KEY")
}

func FuzzHandle(f *testing.F) {
	f.Add([]byte{0x40, 0x92, 22: 7, 24: 0xfd, 40: 10, 44: 10, nameAt: 'a', '\n', 0x1b})
	f.Fuzz(func(t *testing.T, data []byte) {
		var h handle
		copy(h[:], data)
		addr, err := h.addr("", provider.ID{})
		assert.Equal(t, err != nil, addr.Token() == "")
		assert.False(t, strings.ContainsAny(h.name(), "\x00\n\r\x1b"))
	})
}
