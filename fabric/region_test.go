package fabric

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/rma"
)

var sampleKey = Key{rma.Key{ID: 0x0102, Secret: [16]byte([]byte("0123456789abcdef"))}}

const encodedSampleKey = "\x01\x02\x01\x00\x00\x00\x00\x00\x000123456789abcdef"

func TestKeyEncodingIsStable(t *testing.T) {
	encoded, err := sampleKey.MarshalBinary()
	require.NoError(t, err)
	assert.Equal(t, encodedSampleKey, string(encoded))
	var key Key
	require.NoError(t, key.UnmarshalBinary(encoded))
	clear(encoded)
	assert.Equal(t, sampleKey, key)
}

func TestADamagedKeyIsRefused(t *testing.T) {
	for encoded, reason := range map[string]string{
		"":                            "cut short",
		encodedSampleKey[:24]:         "cut short",
		encodedSampleKey + "x":        "damaged",
		"\x00" + encodedSampleKey[1:]: "damaged",
		"\x02" + encodedSampleKey[1:]: "upgrade",
	} {
		key := sampleKey
		require.ErrorContains(t, key.UnmarshalBinary([]byte(encoded)), reason)
		assert.Equal(t, sampleKey, key)
	}
}

func TestPrintingAKeyHidesItsSecret(t *testing.T) {
	assert.Equal(t, "region-102 region-102 fabric.Key(region-102)", fmt.Sprintf("%v %+[1]v %#[1]v", sampleKey))
}
