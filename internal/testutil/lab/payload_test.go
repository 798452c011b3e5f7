package lab

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCheckPayloadNamesEachKindOfDamage(t *testing.T) {
	const n, size = period + 7, 4 << 20
	flipped := slices.Clone(Payload(n, size))
	flipped[size-1] ^= 1
	swapped := slices.Concat(Payload(n, size)[size/2:], Payload(n, size)[:size/2])

	assert.NoError(t, CheckPayload(slices.Clone(Payload(n, size)), n, size))
	assert.ErrorContains(t, CheckPayload(Payload(n+1, size), n, size), "8 came in place of 7")
	assert.ErrorContains(t, CheckPayload(Payload(n, 100), n, size), "has 100 bytes")
	assert.ErrorContains(t, CheckPayload(flipped, n, size), "corrupt from byte 4194303")
	assert.ErrorContains(t, CheckPayload(swapped, n, size), "corrupt from byte 0")
}
