package address

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Address tokens hold these bytes, so they never change.
func TestSampleRailAddresses(t *testing.T) {
	for sample, text := range map[string]string{
		"\x1b\x58\x7f\x00\x00\x01": "127.0.0.1:7000",
		"\x1b\x58\x20\x01\x0d\xb8\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01": "[2001:db8::1]:7000",
	} {
		at, ok := DecodeSocket(sample)
		assert.True(t, ok)
		assert.Equal(t, text, at.String())
		assert.Equal(t, sample, EncodeSocket(netip.MustParseAddrPort(text)))
	}
}
