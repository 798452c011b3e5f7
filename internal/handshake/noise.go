package handshake

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"io"

	"github.com/flynn/noise"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/wire"
)

// newNoise starts Noise_NNpsk0_25519_AESGCM_SHA256, bound to the wire's version and both ids.
func newNoise(dialler bool, credential []byte, from, to provider.ID) *noise.HandshakeState {
	// Neither call can fail with such lengths.
	key, _ := hkdf.Key(sha256.New, credential, nil, "weft credential", 32)
	state, _ := noise.NewHandshakeState(noise.Config{
		CipherSuite: noise.NewCipherSuite(new(x25519), noise.CipherAESGCM, noise.HashSHA256),
		Pattern:     noise.HandshakeNN, Initiator: dialler, PresharedKey: key, PresharedKeyPlacement: 0,
		Prologue: append(append([]byte{'w', 'e', 'f', 't', wire.Version}, from[:]...), to[:]...),
	})
	return state
}

// recordSecret is what seals the frames that follow the handshake, in one direction. It is
// derived, so that no key serves two kinds of message.
func recordSecret(direction *noise.CipherState) [32]byte {
	key := direction.UnsafeKey()
	secret, _ := hkdf.Expand(sha256.New, key[:], "weft records", 32) // it cannot fail with this length
	return [32]byte(secret)
}

// x25519 is noise.DH25519 for one handshake. It keeps its key, which halves the cost: that
// one works out the public key again for each use.
type x25519 struct{ key *ecdh.PrivateKey }

func (x *x25519) GenerateKeypair(io.Reader) (_ noise.DHKey, err error) {
	x.key, err = ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return noise.DHKey{}, err
	}
	return noise.DHKey{Public: x.key.PublicKey().Bytes()}, nil
}

func (x *x25519) DH(_, public []byte) ([]byte, error) {
	theirs, err := ecdh.X25519().NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	return x.key.ECDH(theirs)
}

func (*x25519) DHLen() int     { return 32 }
func (*x25519) DHName() string { return "25519" }
