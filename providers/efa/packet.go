package efa

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/weft-fabric/weft/internal/rdma"
)

// version starts every address and packet. It covers the layout of frames too.
const version = 1

// qkey is the same for every endpoint. What a device does with a wrong one is not
// documented, and this way a packet for an endpoint that has ended reaches its
// successor, which can say so.
const qkey = 0x57656661 // "Wefa"; keys with the top bit set need privilege

// A gid is a device's address.
type gid = [16]byte

// An address is one endpoint's queue pair on one device.
type address struct {
	Nonce uint64 // the connection id: it tells endpoints apart, since queue pair numbers are reused
	GID   gid
	QP    uint32
}

// A sessionID names one end of a connection. It is random, and those of the two ends
// differ in the last bit.
type sessionID uint64

func newSessionID() sessionID         { return sessionID(rand.Uint64()) }
func (id sessionID) other() sessionID { return id ^ 1 }

// A kind says what a packet is. The device loses and repeats none without saying so,
// so no kind needs an acknowledgement.
type kind uint8

const (
	nothing    kind = iota
	frames          // any number of them follow
	request         // to connect
	reply           // frames may overtake it
	disconnect      // sent once every frame has been delivered, so that it overtakes none
	reset           // there is no such connection here
	gone            // another endpoint has this queue pair now
)

const headerSize = 48

// A header starts every packet. It holds the sender's whole address, so that a
// sender can be answered even by a device that cannot tell who sent a packet.
type header struct {
	kind    kind
	direct  rdma.Abilities // of the sender's device
	session sessionID      // the receiver's
	to      uint64         // the receiver's nonce
	from    address
}

func (h *header) put(packet []byte) {
	b := (*[headerSize]byte)(packet)
	b[0], b[1], b[2], b[3] = version, byte(h.kind), byte(h.direct), 0
	binary.LittleEndian.PutUint32(b[4:], h.from.QP)
	binary.LittleEndian.PutUint64(b[8:], uint64(h.session))
	binary.LittleEndian.PutUint64(b[16:], h.to)
	binary.LittleEndian.PutUint64(b[24:], h.from.Nonce)
	*(*gid)(b[32:]) = h.from.GID
}

// read reports whether the packet starts with a header of our version.
func (h *header) read(packet []byte) bool {
	if len(packet) < headerSize {
		return false
	}
	b := (*[headerSize]byte)(packet)
	h.kind, h.direct = kind(b[1]), rdma.Abilities(b[2])
	h.from.QP = binary.LittleEndian.Uint32(b[4:])
	h.session = sessionID(binary.LittleEndian.Uint64(b[8:]))
	h.to = binary.LittleEndian.Uint64(b[16:])
	h.from.Nonce = binary.LittleEndian.Uint64(b[24:])
	h.from.GID = gid(b[32:])
	return b[0] == version && b[3] == 0
}
