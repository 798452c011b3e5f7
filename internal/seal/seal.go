// Package seal turns one direction of a byte stream into encrypted, authenticated records.
//
// A record is a 16-bit little-endian length, its complement, that many bytes of AES-128-GCM
// ciphertext, and the tag. Its nonce is its number, which is not sent, so a record opens only in
// its own place. Each direction of each connection has its own secret. The complement lets a
// damaged length fail at once, where it would leave the reader waiting.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
)

const (
	headerSize, tagSize = 4, 16
	overhead            = headerSize + tagSize

	// A buffer holds four whole records, and stays in a core's own cache.
	bufferSize = 256 << 10
	maxPlain   = bufferSize/4 - overhead

	// recordsPerKey is at most 64 GiB, a sixth of what TLS 1.3 allows one AES-GCM key.
	recordsPerKey = 1 << 20
)

// A keySchedule gives each record its key and nonce.
type keySchedule struct {
	secret []byte // from which the next key comes
	aead   cipher.AEAD
	count  uint64
	nonce  [12]byte
}

func (k *keySchedule) next() (cipher.AEAD, []byte) {
	if k.count%recordsPerKey == 0 {
		// None of these can fail with such lengths.
		derived, _ := hkdf.Expand(sha256.New, k.secret, "weft record key", 16+32)
		block, _ := aes.NewCipher(derived[:16])
		k.aead, _ = cipher.NewGCM(block)
		k.secret = derived[16:]
	}
	binary.LittleEndian.PutUint64(k.nonce[:], k.count)
	k.count++
	return k.aead, k.nonce[:]
}
