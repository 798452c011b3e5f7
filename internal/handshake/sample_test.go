package handshake

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/wire"
)

// The frames of one exchange in wire version 2, each a head and then a body. They change only with the version.
const (
	helloFrame = `
		01000000000000000000000077656674776972650200000000000000
		746865206469616c6c65722773206964616e206163636570746f72277320696440b4d1279cd02e2d1e411ad698665f72`
	challengeFrame = `
		03000000000000000000000000000000000000000000000000000000
		94b1853e4b04d5e27eff23e8175c0919`
	proofFrame = `
		04000000000000000000000000000000000000000000000000000000
		58bc7bfc3ea040705bba54f68dd95e14694403eb51a62f133b01117a5df73860093f45a0397ffa1b247e559b4d375f08
		dafb4cdec78c6d52a3fa9f587ecdd8120d3869fd851f54a360dc612df0c152938cf38fd03a9940feae910f9334f43c5f
		4fee3669d6f1f5626a697d0c252b8c9f171e731320e16398e883e245b75a34ffde306adb20a1e7e1c0134884a95b5a12
		f35f3e44c54bc3aa0fb9c1c3eb66c798495689d27519ce16f00967ccccc11ee18739f4e3e32a41d1e43264c1`
	welcomeFrame = `
		05000000000000000000000000000000000000000000000000000000
		77c17d5a5b0f0b6deeb8c268c3723d64bdf7545b12376b15e714032905a4d3f8c2a859217b9c2ab3b4478b6d60492a65
		1b571fc221e8ebb59420c242af991fe0b7acc22ab1664dc04fe87740fdc7e33d158cc1bcd9256cb327e34e6e62caf5c0
		95575e81838a17fa05ad0acdca164dde09282e2b5173b2f967b0d89918c994a14fef699d2ec10fba53012ab74b05f4b9
		2106a74e5be704318e91`
	readyFrame = `
		06000000000000000000000000000000000000000000000000000000`

	// What a dialler of another version gets in place of the challenge.
	refuseFrame = `
		02000000000000000000000001000000000000000100000000000000`
)

var (
	diallerRail = address.Rail{Provider: "tcp", Rail: provider.Rail{
		Device: "eth0", Addr: "\x1b\x58\xc0\x00\x02\x01", Subnet: netip.MustParsePrefix("192.0.2.1/24"),
	}}
	acceptorRail = address.Rail{Provider: "tcp", Rail: provider.Rail{
		Device: "eth1", Addr: "\x1b\x59\xc0\x00\x02\x02", Subnet: netip.MustParsePrefix("192.0.2.2/24"), Far: true,
	}}
	sampleProof = Intro{
		Addr:       addrOf("the dialler's id", "dialler's node..", "dialler's secret", diallerRail),
		Generation: 2, MaxRails: 3, Session: 4, Yours: 5, Conn: 6, Local: diallerRail, Remote: acceptorRail,
	}
	sampleWelcome = Intro{
		Addr:       addrOf("an acceptor's id", "acceptor's node.", "a sample secret!", acceptorRail),
		Generation: 7, MaxRails: 8, NoFloor: true, Session: 5, Yours: 4,
	}
)

func addrOf(id, node, secret string, rail address.Rail) address.Address {
	return address.Address{
		ID: provider.ID([]byte(id)), Node: provider.ID([]byte(node)), Secret: address.Secret([]byte(secret)),
		Rails: []address.Rail{rail},
	}
}

// bodyOf checks a frame's head in both directions, and returns the rest.
func bodyOf(t *testing.T, frame string, want wire.Header) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(frame), ""))
	require.NoError(t, err)
	var read wire.Header
	read.Decode((*provider.Head)(b))
	assert.Equal(t, want, read)
	var written provider.Head
	want.Encode(&written)
	assert.Equal(t, provider.Head(b), written)
	return b[provider.HeadSize:]
}

func TestSampleExchange(t *testing.T) {
	var x Exchange
	hello := bodyOf(t, helloFrame, wire.Header{Kind: wire.Hello, A: wire.Magic, B: wire.Version})
	require.True(t, x.ReadHello(hello))
	assert.Equal(t, hello, x.appendHello(nil))
	require.True(t, x.ReadChallenge(bodyOf(t, challengeFrame, wire.Header{Kind: wire.Challenge})))

	secret := sampleWelcome.Addr.Secret[:]
	proof, err := x.Open(wire.Proof, secret, bodyOf(t, proofFrame, wire.Header{Kind: wire.Proof}))
	require.NoError(t, err)
	assert.Equal(t, sampleProof, proof)
	welcome, err := x.Open(wire.Welcome, secret, bodyOf(t, welcomeFrame, wire.Header{Kind: wire.Welcome}))
	require.NoError(t, err)
	assert.Equal(t, sampleWelcome, welcome)
	assert.Empty(t, bodyOf(t, readyFrame, wire.Header{Kind: wire.Ready}))
}

func TestSampleRefusal(t *testing.T) {
	assert.Empty(t, bodyOf(t, refuseFrame, wire.Header{Kind: wire.Refuse, A: 1, B: 1}))
}
