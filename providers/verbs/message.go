package verbs

import (
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

// version starts every address and datagram. It covers the layout of frames, and credit.
// A token holds an address as plain bytes, so one of another version parses, and Dial refuses it.
const version = 2

// Queue pair numbers and packet sequence numbers have 24 bits.
const mask24 = 1<<24 - 1

// An address is where a manager listens.
type address struct {
	Nonce uint64 // tells endpoints apart, since queue pair numbers are reused
	GID   [16]byte
	QP    uint32
	LID   uint16
}

type messageKind uint8

const (
	request    messageKind = iota + 1
	reply                  // the acceptor's queue pair is ready
	reject                 // the endpoint asked for is not the one here
	disconnect             // also acknowledges one
	shutdown               // the sender's endpoint has closed
)

// A message is one datagram between two managers.
type message struct {
	Kind     messageKind
	To, From address
	Session  sessionID // the receiver's
	Parent   sessionID // in a request to read: the receiver's session for frames
	QPInfo   qpInfo
}

// A qpInfo describes the sender's reliable queue pair.
type qpInfo struct {
	QP, PSN     uint32
	MTU         rdma.MTU
	ReadsServed uint8
}

func (o qpInfo) valid() bool {
	return o.QP <= mask24 && o.PSN <= mask24 && o.MTU >= rdma.MTU256 && o.MTU <= rdma.MTU4096
}

func encode[T address | message](value T) []byte { return common.Encode(version, value) }

func decode[T address | message](encoded []byte) (T, error) {
	return common.Decode[T](version, encoded)
}
