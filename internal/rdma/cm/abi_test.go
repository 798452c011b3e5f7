package cm

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// This plays the kernel's cma_format_hdr and cma_save_ip_info, for an AF_IB address.
func TestANameSurvivesTheKernelOnInfiniBand(t *testing.T) {
	const name, roomOnRoCE = 0x1122_3344_5566_4088, 56
	sent := requestFor(name, 1000)
	var received parameters
	copy(received.Data[:], sent.Data[:sent.DataSize])
	received.Data[0] = 0

	assert.NotContains(t, []byte{4, 6}, received.Data[1]>>4, "the IP version")
	assert.EqualValues(t, name, received.name())
	assert.LessOrEqual(t, int(sent.DataSize), roomOnRoCE)
}
