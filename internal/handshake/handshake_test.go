package handshake

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/wire"
)

var (
	credential = []byte("the acceptor's secret")
	intro      = Intro{
		Card:       address.Card{ID: provider.ID{1}, Secret: address.Secret([]byte("dialler's secret"))},
		Generation: 2, MaxRails: 3, Session: 4, Yours: 5, Path: 6,
	}
)

func meet(t *testing.T) (dialler, acceptor *Exchange) {
	dialler, acceptor = &Exchange{From: provider.ID{1}, To: provider.ID{2}}, new(Exchange)
	require.True(t, acceptor.ReadHello(dialler.Hello()))
	require.True(t, dialler.ReadChallenge(acceptor.Challenge()))
	return dialler, acceptor
}

func TestProofCarriesTheIntroAndShowsNoSecret(t *testing.T) {
	dialler, acceptor := meet(t)
	proof := dialler.Seal(wire.Proof, credential, intro)
	got, err := acceptor.Open(wire.Proof, credential, proof)
	require.NoError(t, err)
	assert.Equal(t, intro, got)
	assert.False(t, bytes.Contains(proof, credential) || bytes.Contains(proof, intro.Card.Secret[:]))
}

func TestProofIsGoodForOneUse(t *testing.T) {
	dialler, acceptor := meet(t)
	proof := dialler.Seal(wire.Proof, credential, intro)

	_, err := acceptor.Open(wire.Proof, []byte("another"), proof)
	assert.ErrorIs(t, err, ErrUnproven, "a wrong credential")
	_, err = dialler.Open(wire.Welcome, credential, proof)
	assert.ErrorIs(t, err, ErrUnproven, "reflected")
	acceptor.Challenge()
	_, err = acceptor.Open(wire.Proof, credential, proof)
	assert.ErrorIs(t, err, ErrUnproven, "replayed")
}

func TestAWelcomeIsGoodForOneUse(t *testing.T) {
	dialler, acceptor := meet(t)
	welcome := acceptor.Seal(wire.Welcome, credential, Intro{Card: address.Card{ID: dialler.To}})
	_, err := dialler.Open(wire.Welcome, credential, welcome)
	require.NoError(t, err)
	dialler.Hello()
	_, err = dialler.Open(wire.Welcome, credential, welcome)
	assert.ErrorIs(t, err, ErrUnproven)
}

func TestIntroMustNameItsSender(t *testing.T) {
	dialler, acceptor := meet(t)
	_, err := dialler.Open(wire.Welcome, credential, acceptor.Seal(wire.Welcome, credential, intro))
	assert.ErrorIs(t, err, ErrMalformed)
}
