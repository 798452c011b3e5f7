package handshake

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
	"github.com/weft-fabric/weft/internal/wire"
)

func FuzzOpening(f *testing.F) {
	f.Add(make([]byte, 48))
	f.Add(make([]byte, 16))
	f.Fuzz(func(t *testing.T, body []byte) {
		var x Exchange
		if x.ReadHello(body) {
			require.Equal(t, body, x.appendHello(nil))
		}
		if x.ReadChallenge(body) {
			require.Equal(t, body, x.challenge[:])
		}
		_, err := x.Open(wire.Proof, []byte("a credential"), body)
		require.ErrorIs(t, err, errUnproven)
	})
}

// FuzzIntro seals each input, as a peer that knows the credential could.
func FuzzIntro(f *testing.F) {
	x, credential := &Exchange{From: provider.ID{1}, To: provider.ID{2}}, []byte("a credential")
	rail := address.Rail{Provider: "tcp", Rail: provider.Rail{Device: "eth0", Addr: "abc"}}
	intro := Intro{Addr: address.Address{ID: x.From, Rails: []address.Rail{rail}}, Session: 1, Conn: 2, Local: rail, Remote: rail}
	aead := x.cipher(wire.Proof, credential)
	seed, err := aead.Open(nil, nil, x.Seal(wire.Proof, credential, intro), nil)
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, plain []byte) {
		fuzztest.LimitAllocation(t, 16*len(plain))
		sealed := aead.Seal(nil, nil, plain, nil)
		_, err := x.Open(wire.Welcome, credential, sealed)
		require.ErrorIs(t, err, errUnproven, "a proof was reflected")
		in, err := x.Open(wire.Proof, credential, sealed)
		if err != nil {
			require.ErrorIs(t, err, errMalformed)
			return
		}
		require.Equal(t, x.From, in.Addr.ID)
		again, err := x.Open(wire.Proof, credential, x.Seal(wire.Proof, credential, in))
		require.NoError(t, err)
		require.Equal(t, in, again)
	})
}
