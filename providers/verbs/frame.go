package verbs

import (
	"encoding/binary"

	"github.com/weft-fabric/weft/fabric/provider"
)

// One send holds any number of frames. Each is the length of its body, its head
// and its body.
const (
	lengthSize  = 4
	frameHeader = lengthSize + provider.HeadSize
)

// putFrame writes a frame, which must fit, and returns its size.
func putFrame(into []byte, head *provider.Head, body []byte) int {
	binary.LittleEndian.PutUint32(into, uint32(len(body)))
	*(*provider.Head)(into[lengthSize:]) = *head
	return frameHeader + copy(into[frameHeader:], body)
}

// cutFrame splits off the first frame. The head is nil if there is no whole one.
func cutFrame(data []byte) (head *provider.Head, body, rest []byte) {
	if len(data) < frameHeader {
		return nil, nil, nil
	}
	size := int(binary.LittleEndian.Uint32(data))
	if size > min(len(data)-frameHeader, maxBody) {
		return nil, nil, nil
	}
	end := frameHeader + size
	return (*provider.Head)(data[lengthSize:]), data[frameHeader:end:end], data[end:]
}
