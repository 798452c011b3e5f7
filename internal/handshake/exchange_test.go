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
		Addr:       address.Address{ID: provider.ID{1}, Secret: address.Secret([]byte("dialler's secret"))},
		Generation: 2, MaxRails: 3, Session: 4, Yours: 5, Conn: 6,
	}
)

func exchangeNonces(t *testing.T) (dialler, acceptor *Exchange) {
	dialler, acceptor = &Exchange{From: provider.ID{1}, To: provider.ID{2}}, new(Exchange)
	require.True(t, acceptor.ReadHello(dialler.Hello()))
	require.True(t, dialler.ReadChallenge(acceptor.Challenge()))
	return dialler, acceptor
}

func TestProofCarriesTheIntroAndShowsNoSecret(t *testing.T) {
	dialler, acceptor := exchangeNonces(t)
	proof := dialler.Seal(wire.Proof, credential, intro)
	got, err := acceptor.Open(wire.Proof, credential, proof)
	require.NoError(t, err)
	assert.Equal(t, intro, got)
	assert.False(t, bytes.Contains(proof, credential) || bytes.Contains(proof, intro.Addr.Secret[:]))
}

func TestProofIsGoodForOneUse(t *testing.T) {
	dialler, acceptor := exchangeNonces(t)
	proof := dialler.Seal(wire.Proof, credential, intro)

	_, err := acceptor.Open(wire.Proof, []byte("another"), proof)
	assert.ErrorIs(t, err, errUnproven, "a wrong credential")
	_, err = dialler.Open(wire.Welcome, credential, proof)
	assert.ErrorIs(t, err, errUnproven, "reflected")
	acceptor.Challenge()
	_, err = acceptor.Open(wire.Proof, credential, proof)
	assert.ErrorIs(t, err, errUnproven, "replayed")
}

func TestAWelcomeIsGoodForOneUse(t *testing.T) {
	dialler, acceptor := exchangeNonces(t)
	welcome := acceptor.Seal(wire.Welcome, credential, Intro{Addr: address.Address{ID: dialler.To}})
	_, err := dialler.Open(wire.Welcome, credential, welcome)
	require.NoError(t, err)
	dialler.Hello()
	_, err = dialler.Open(wire.Welcome, credential, welcome)
	assert.ErrorIs(t, err, errUnproven)
}

func TestIntroMustNameItsSender(t *testing.T) {
	dialler, acceptor := exchangeNonces(t)
	_, err := dialler.Open(wire.Welcome, credential, acceptor.Seal(wire.Welcome, credential, intro))
	assert.ErrorIs(t, err, errMalformed)
}
