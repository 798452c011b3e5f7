package wire

import "encoding/binary"

// BundledSize is what comes before each payload in a Bundle: its tag and its length.
const BundledSize = 10

// PutBundled writes what comes before a payload.
func PutBundled(prefix *[BundledSize]byte, tag uint64, size int) {
	binary.LittleEndian.PutUint64(prefix[0:], tag)
	binary.LittleEndian.PutUint16(prefix[8:], uint16(size))
}

// Bundled undoes PutBundled.
func Bundled(prefix *[BundledSize]byte) (tag uint64, size int) {
	return binary.LittleEndian.Uint64(prefix[0:]), int(binary.LittleEndian.Uint16(prefix[8:]))
}
