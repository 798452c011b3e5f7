package verbs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

func TestEncodingsFit(t *testing.T) {
	require.LessOrEqual(t, len(encode(address{})), provider.MaxRailAddr)
	require.LessOrEqual(t, routingHeader+len(encode(message{})), datagramSize)
}

func TestOtherVersionIsNamed(t *testing.T) {
	encoded := encode(address{})
	encoded[0]++
	_, err := decode[address](encoded)
	require.ErrorContains(t, err, "it has RDMA version 3 and this endpoint 2")
}

func FuzzMessage(f *testing.F) {
	f.Add(encode(message{Kind: reply, To: address{Nonce: 1, QP: 2}, Session: 3, QPInfo: qpInfo{PSN: 4}}))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		if m, err := decode[message](datagram); err == nil {
			require.Equal(t, datagram, encode(m))
		}
	})
}

func FuzzAddress(f *testing.F) {
	f.Add(encode(address{Nonce: 1, GID: [16]byte{2}, QP: 3, LID: 4}))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if a, err := decode[address](encoded); err == nil {
			require.Equal(t, encoded, encode(a))
		}
	})
}
