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

// FirstBundled returns the message that a bundle's body starts with, if that is whole.
func FirstBundled(body []byte) (tag uint64, payload []byte, ok bool) {
	if len(body) < BundledSize {
		return 0, nil, false
	}
	tag, size := Bundled((*[BundledSize]byte)(body))
	if size > len(body)-BundledSize {
		return 0, nil, false
	}
	return tag, body[BundledSize:][:size], true
}

// Messages counts those whose bytes are in a frame that has one sequence number.
func Messages(kind Kind, body []byte) (count int) {
	if kind == Message {
		return 1
	}
	for ; kind == KeptBundle && len(body) >= BundledSize; count++ {
		_, payload, _ := FirstBundled(body)
		body = body[BundledSize+len(payload):]
	}
	return count
}
