package address

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"
)

const invitationPrefix = "weftinvite1:" // the digit is the format's version

var errBadInvitation = errors.New("it is damaged, cut short or no invitation: give all of what Invitation.Text returned, from the same version of Weft")

// An Invitation is an address with a public key in place of its secret. Two endpoints that
// open each other's get a secret that only they know, from X25519.
type Invitation struct {
	key  *ecdh.PrivateKey
	text string
}

// NewInvitation makes one with a fresh key.
func NewInvitation(self Address) Invitation {
	key, _ := ecdh.X25519().GenerateKey(rand.Reader) // that reader cannot fail
	self.Secret = checksumOf(key.PublicKey().Bytes())
	encode := base64.RawURLEncoding.EncodeToString
	return Invitation{key, invitationPrefix + encode(key.PublicKey().Bytes()) + ":" + strings.TrimPrefix(self.Token(), tokenPrefix)}
}

// checksumOf stands where a token has its secret, so that a damaged key is noticed.
func checksumOf(public []byte) Secret {
	sum := sha256.Sum256(public)
	return Secret(sum[:])
}

// Text is the public part.
func (i Invitation) Text() string { return i.text }

// Open returns the address in another endpoint's text, with the two endpoints' secret.
func (i Invitation) Open(text string) (Address, error) {
	text = strings.Trim(text, padding)
	rest, isInvitation := strings.CutPrefix(text, invitationPrefix)
	if !isInvitation || len(text) > maxText {
		return Address{}, errBadInvitation
	}
	encoded, token, _ := strings.Cut(rest, ":")
	public, errEncoding := base64.RawURLEncoding.Strict().DecodeString(encoded)
	theirs, errKey := ecdh.X25519().NewPublicKey(public)
	target, errToken := parseToken(token)
	if errors.Join(errEncoding, errKey, errToken) != nil || target.Address.Secret != checksumOf(public) {
		return Address{}, errBadInvitation
	}
	shared, err := i.key.ECDH(theirs)
	if err != nil {
		return Address{}, errBadInvitation
	}
	secret, _ := hkdf.Key(sha256.New, shared, nil, min(i.text, text)+" "+max(i.text, text), len(Secret{})) // it cannot fail with this length
	target.Address.Secret = Secret(secret)
	return target.Address, nil
}
