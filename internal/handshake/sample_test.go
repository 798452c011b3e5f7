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

// The frames of one exchange in wire version 1, each a head and then a body. They never change.
const (
	helloFrame = `
		01000000000000000000000077656674776972650100000000000000
		746865206469616c6c65722773206964616e206163636570746f72277320696440b4d1279cd02e2d1e411ad698665f72`
	challengeFrame = `
		03000000000000000000000000000000000000000000000000000000
		94b1853e4b04d5e27eff23e8175c0919`
	proofFrame = `
		04000000000000000000000000000000000000000000000000000000
		9bcadfe7a1ed072b3de912d3d1b64eaf5c82c1861de277822e47fbfcee5b0670aa1dc6f6c2aeb9fff71fd10c83cca369
		55ad7be3985c22a0d5dc6a80189c622aa8856680ef808922e2f44b64568038b3ed7f2080eb28f5c7108b91b65254bc2c
		07e9d8f5ae615219646f75f4e4c89d04d12072e0d86f20263eba9cf7a13f45ccc136296324a000f17af7a652cd607240
		b941844d5d4d01c56e96e1f0996c6f6b0af4646dc377b1c080838a31546fd8064852de342fc58c822cf5bc`
	welcomeFrame = `
		05000000000000000000000000000000000000000000000000000000
		45ef71141b14aed87d45c8e112363b0f86363255613031c81183502685f5dcf3c39120097fa78ad7aec25539eb580e3d
		741134a2db83593c1924980cbcb87a6d661c1d6b0be8313e1b5b3d5e3b6c2ff624abb6cc97a09c79ed92b9e45eba1e49
		9e9c76595d05d0180030287cefc223456fc0a4dc1d7102ebf8f466991546fa1264cdcdb913d763a51b53896283115bd8
		5d5470e85be988d866`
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
		Card:       cardOf("the dialler's id", "dialler's node..", "dialler's secret", diallerRail),
		Generation: 2, MaxRails: 3, Session: 4, Yours: 5, Path: 6, Local: diallerRail, Remote: acceptorRail,
	}
	sampleWelcome = Intro{
		Card:       cardOf("an acceptor's id", "acceptor's node.", "a sample secret!", acceptorRail),
		Generation: 7, MaxRails: 8, Session: 5, Yours: 4,
	}
)

func cardOf(id, node, secret string, rail address.Rail) address.Card {
	return address.Card{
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

	secret := sampleWelcome.Card.Secret[:]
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
