package common

import (
	"encoding/binary"

	"github.com/weft-fabric/weft/fabric/provider"
)

const lengthSize = 4

// FrameHeader is what a frame adds to its body: the body's length, and the head.
// One send holds any number of frames.
const FrameHeader = lengthSize + provider.HeadSize

// PutFrame writes a frame, which must fit, and returns its size.
func PutFrame(into []byte, head *provider.Head, body []byte) int {
	binary.LittleEndian.PutUint32(into, uint32(len(body)))
	*(*provider.Head)(into[lengthSize:]) = *head
	return FrameHeader + copy(into[FrameHeader:], body)
}

// DeliverFrames passes each frame of a send to the sink. It stops once *connErr is set,
// since the sink may close the connection.
func DeliverFrames(sink provider.Sink, data []byte, maxBody int, connErr *error) error {
	for len(data) > 0 && *connErr == nil {
		head, body, rest := cutFrame(data, maxBody)
		if head == nil {
			return provider.ErrCorrupt
		}
		sink.Frame(head, body)
		data = rest
	}
	return nil
}

// cutFrame splits off the first frame. The head is nil if there is no whole one.
func cutFrame(data []byte, maxBody int) (head *provider.Head, body, rest []byte) {
	if len(data) < FrameHeader {
		return nil, nil, nil
	}
	size := int(binary.LittleEndian.Uint32(data))
	if size > min(len(data)-FrameHeader, maxBody) {
		return nil, nil, nil
	}
	end := FrameHeader + size
	return (*provider.Head)(data[lengthSize:]), data[FrameHeader:end:end], data[end:]
}
