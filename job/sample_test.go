package job

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A port's token of format 1. It never changes.
const (
	sampleAddress = "weft1:dGhlIGVuZHBvaW50LCBpZHRoZSBub2RlJ3MgaWRlbnRhIHNhbXBsZSBzZWNyZXQhAFTJiP0"
	samplePort    = "weftport1:0123456789abcdef:397c:" + sampleAddress
)

func TestSamplePort(t *testing.T) {
	id, addr, err := parsePort(samplePort)
	require.NoError(t, err)
	assert.Equal(t, groupID(0x0123456789abcdef), id)
	assert.Equal(t, sampleAddress, addr.Token())

	port := startJob(t, 1)[0].OpenPort()
	port.Close()
	port.id = id
	assert.Equal(t, samplePort[:len(samplePort)-len(sampleAddress)]+port.process.ep.Addr().Token(), port.Token())
}
