package launcher

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"
)

// A value's first letter says how it was written.
const (
	plainMark  = "p"
	sealedMark = "s"
)

// A seal turns a value into one word for a launcher's store. Launchers pass their
// stores between hosts in the clear, so given a key it also encrypts and authenticates them.
type seal struct{ cipher cipher.AEAD } // nil without a key

func newSeal(key string) seal {
	if key == "" {
		return seal{}
	}
	derived := sha256.Sum256([]byte("weft launcher store 1: " + key))
	// Neither call can fail with a 32-byte key.
	block, _ := aes.NewCipher(derived[:])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return seal{aead}
}

// close binds the value to its place in the store, so that it cannot be passed off as another.
func (s seal) close(place, value string) string {
	if s.cipher == nil {
		return plainMark + base64.RawURLEncoding.EncodeToString([]byte(value))
	}
	return sealedMark + base64.RawURLEncoding.EncodeToString(s.cipher.Seal(nil, nil, []byte(value), []byte(place)))
}

func (s seal) open(place, word string) (string, error) {
	errKey := errors.New("it was stored under another key, or none: give every rank the same WEFT_KEY, and the same release of Weft")
	mark := plainMark
	if s.cipher != nil {
		mark = sealedMark
	}
	word, asExpected := strings.CutPrefix(word, mark)
	if !asExpected {
		return "", errKey
	}
	value, err := base64.RawURLEncoding.DecodeString(word)
	if err != nil {
		return "", errors.New("the launcher damaged it")
	}
	if s.cipher != nil {
		value, err = s.cipher.Open(nil, nil, value, []byte(place))
		if err != nil {
			return "", errKey
		}
	}
	return string(value), nil
}
