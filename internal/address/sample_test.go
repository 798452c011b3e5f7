package address

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A token of format 1. It never changes.
const sampleToken = "weft1:dGhlIGVuZHBvaW50LCBpZHRoZSBub2RlJ3MgaWRlbnRhIHNhbXBsZSBzZWNyZXQhAwNzaG0GbWVtb3J5EHRoZSBlbmRwb2ludCwgaWQB" +
	"_wIDdGNwAmxvBhtYfwAAAQV_AAABCAEDdGNwBGV0aDASG1ggAQ24AAAAAAAAAAAAAAABESABDbgAAAAAAAAAAAAAAAFAgLWDymM"

func TestSampleToken(t *testing.T) {
	want := Address{
		ID:     provider.ID([]byte("the endpoint, id")),
		Node:   provider.ID([]byte("the node's ident")),
		Secret: Secret([]byte("a sample secret!")),
		Rails: []Rail{
			{"shm", provider.Rail{Device: "memory", Addr: "the endpoint, id", Scope: provider.Node}},
			{"tcp", provider.Rail{
				Device: "lo", Addr: "\x1b\x58\x7f\x00\x00\x01",
				Subnet: netip.MustParsePrefix("127.0.0.1/8"), Scope: provider.Loopback,
			}},
			{"tcp", provider.Rail{
				Device: "eth0", Addr: "\x1b\x58\x20\x01\x0d\xb8\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01",
				Subnet: netip.MustParsePrefix("2001:db8::1/64"), Far: true,
			}},
		},
	}
	target, err := Parse(sampleToken)
	require.NoError(t, err)
	assert.Equal(t, Target{Address: want}, target)
	assert.Equal(t, sampleToken, want.Token())
}
