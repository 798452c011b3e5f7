package handshake

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"io"

	"github.com/flynn/noise"

	"github.com/weft-fabric/weft/internal/wire"
)

// newNoise starts Noise_NNpsk0_25519_AESGCM_SHA256, bound to the wire's version and both ids.
func (s *Handshake) newNoise(dialler bool, credential []byte) *noise.HandshakeState {
	var exchange noise.DHFunc = new(x25519)
	if s.InMemory {
		exchange = noncesOnly{}
	}
	// Neither call can fail with such lengths.
	key, _ := hkdf.Key(sha256.New, credential, nil, "weft credential", 32)
	state, _ := noise.NewHandshakeState(noise.Config{
		CipherSuite: noise.NewCipherSuite(exchange, noise.CipherAESGCM, noise.HashSHA256),
		Pattern:     noise.HandshakeNN, Initiator: dialler, PresharedKey: key, PresharedKeyPlacement: 0,
		Prologue: append(append([]byte{'w', 'e', 'f', 't', wire.Version}, s.from[:]...), s.to[:]...),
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

// noncesOnly puts a random number where each public key goes, so the keys rest on the credential
// alone. X25519 guards against a recording, which nobody can make of shared memory, and it would
// slow the start of a job of many ranks by a quarter.
type noncesOnly struct{}

func (noncesOnly) GenerateKeypair(io.Reader) (noise.DHKey, error) {
	nonce := make([]byte, 32)
	rand.Read(nonce)
	return noise.DHKey{Public: nonce}, nil
}

func (noncesOnly) DH(_, _ []byte) ([]byte, error) { return make([]byte, 32), nil }
func (noncesOnly) DHLen() int                     { return 32 }
func (noncesOnly) DHName() string                 { return "none" }
