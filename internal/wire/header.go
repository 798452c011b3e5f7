// Package wire defines the frames that endpoints exchange. Integers are little-endian.
package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/errs"
)

// Version changes whenever endpoints could misread each other. The headers of
// Hello and Refuse never change, so that any two versions can say so.
const Version = 3

// Magic opens every connection. It spells "weftwire".
const Magic = 0x6572697774666577

// A Kind says what a frame is for, and what its header's A and B hold.
type Kind uint8

// Handshake frames, which strictly alternate.
const (
	Hello     Kind = 1 + iota // A: Magic, B: Version
	Refuse                    // A: the reason, B: Version
	Challenge                 //
	Proof                     //
	Welcome                   //
	Ready                     // implied by any later frame that overtakes it
	Keepalive                 // ignored; gives the far kernel something to acknowledge
)

// Frames that concern the connection they travel on. They are never resent.
const (
	Ack      Kind = 32 + iota // carries only the header's Ack
	Ping                      //
	Pong                      //
	Chunk                     // A: the receiver's transfer, B: offset; body: payload
	ChunkAck                  // A and B as in the Chunk; Conn: the flow that it came on, or zero
	Suspect                   // Conn: another connection, which the sender has stopped using
	Pulled                    // A: more bytes that were read directly over this connection
	Retire                    // this connection is redundant: close it
	Stalled                   // the sender gives up, since only its small frames arrive
	Flows                     // A: how many flows this connection's dialler should give it
	Crowded                   // A: the sender has many peers, so asks for idle heartbeats this many nanoseconds apart
)

// Sequenced frames, which take effect once and in order whichever connection they take.
const (
	Message    Kind = 64 + iota // A: space, B: tag; body: any data, then the payload
	Announce                    // A: space, B: tag; body: any data, any head, then an Offer
	Want                        // A: the sender's transfer, B: the receiver's; body: a length
	Pause                       // A: the sender's transfer, no longer wanted for now
	Finished                    // A: the sender's transfer; Flags: zero, Fault or Declined
	Withdraw                    // A: the sender's transfer; Flags: zero or Fault
	Credit                      // A: limit for payloads, B: limit for announcements
	Sync                        // asks for an Ack at once
	Rails                       // A: generation; body: the sender's rails
	Closing                     // A: how many frames the sender took before it stopped receiving
	Goodbye                     //
	Bundle                      // A: space; B: every one's data; body: Messages, each with a sequence number; only on lossless connections
	Draining                    // the sender wants no new work
	Expose                      // A: the sender's transfer, B: the receiver's id for a part, Conn: to read it over; body: an Extent
	Exposed                     // B as in the Expose; body: the provider's key, or nothing to refuse
	KeptBundle                  // a Bundle for any connection, with one sequence number for all
)

// Sequenced frames for one-sided operations. In a request, A is the initiator's id
// for it, B is the region, and the body starts with the region's secret.
const (
	Load    Kind = 96 + iota // then an Extent
	Store                    // then an offset, and the bytes
	Atomic                   // Flags: the operation; then an offset and two operands
	Extents                  // body: some of those for the next Get or Put
	Get                      // then the initiator's transfer
	Put                      // then an Offer
	Done                     // A: a Get or Put that needs no more serving
	Result                   // A: the request, Flags: the status, B: a value; body: what was loaded
	Borrow                   // Conn, B and the secret: asks to use the region over that connection
	Lease                    // as Borrow; then the provider's key and the region's length
	Unlease                  // as Borrow
	Fence                    // asks to revoke every lease for writing the region, and for a Result
	Vector                   // Flags: the operation, and Fetches; then the type of element, an Extent, operands and expected values
)

// Sequenced reports whether frames of this kind carry a sequence number.
func (k Kind) Sequenced() bool { return k >= Message }

// Handshake reports whether frames of this kind may come before a connection is proven.
func (k Kind) Handshake() bool { return k < Ack }

func (k Kind) String() string { return fmt.Sprintf("frame of kind %d", uint8(k)) }

// Unexpected is the error for a frame that has no place where it came.
func (k Kind) Unexpected() error { return errs.Violation("it sent a " + k.String()) }

// Tight is the flag on a Credit that says that the budget for payloads is spent.
const Tight = 1

// Flags that say why a message was not transferred.
const (
	Fault    = 1 // the memory of this frame's sender faulted
	Declined = 2 // its space is not open
)

// Unasked is the flag on an Announce whose bytes need not wait for a receive, and follow it unless it
// has keys. On their Chunks and ChunkAcks, it says that A is the sender's transfer, and Seq the Announce's.
const Unasked = 1

// Flags on a Message or an Announce.
const (
	HasData = 2 // the body starts with DataSize bytes that ride beside the tag
	HasHead = 4 // the message's first bytes are here, after their length, and the Offer is for the rest
)

// DataSize is the length of such data.
const DataSize = 8

// Notifies is the flag on a Store or a Put whose secret is followed by a space, a tag and data.
const Notifies = 1

// Fetches is the flag on a Vector whose Result has the old values.
const Fetches = 0x80

// Writing is the flag on a frame about a lease for writing, rather than reading.
const Writing = 1

// A Header is a decoded [provider.Head].
type Header struct {
	Kind  Kind
	Flags uint8
	Conn  uint16
	Seq   uint32 // the low bits of this frame's sequence number
	Ack   uint32 // the low bits of the count of frames received in order
	A, B  uint64
}

// Encode writes the header to head.
func (h *Header) Encode(head *provider.Head) {
	binary.LittleEndian.PutUint64(head[0:], uint64(h.Kind)|uint64(h.Flags)<<8|uint64(h.Conn)<<16|uint64(h.Seq)<<32)
	binary.LittleEndian.PutUint32(head[8:], h.Ack)
	binary.LittleEndian.PutUint64(head[12:], h.A)
	binary.LittleEndian.PutUint64(head[20:], h.B)
}

// EncodeMessage is Encode for the commonest frame, with no Header to fill in first.
func EncodeMessage(head *provider.Head, seq, ack uint32, space, tag uint64) {
	binary.LittleEndian.PutUint64(head[0:], MessageStart(seq))
	binary.LittleEndian.PutUint32(head[8:], ack)
	binary.LittleEndian.PutUint64(head[12:], space)
	binary.LittleEndian.PutUint64(head[20:], tag)
}

// MessageStart is the first word of a Message's head.
func MessageStart(seq uint32) uint64 { return uint64(Message) | uint64(seq)<<32 }

// IsMessageFor reports whether a head is that of one very Message, and returns its Ack.
func IsMessageFor(head *provider.Head, start, space, tag uint64) (ack uint32, ok bool) {
	return binary.LittleEndian.Uint32(head[8:]), binary.LittleEndian.Uint64(head[0:]) == start &&
		binary.LittleEndian.Uint64(head[12:]) == space && binary.LittleEndian.Uint64(head[20:]) == tag
}

// IsMessage reports whether DecodeMessage applies: it is a Message with no flags.
func IsMessage(head *provider.Head) bool {
	return binary.LittleEndian.Uint16(head[0:]) == uint16(Message)
}

// DecodeMessage undoes EncodeMessage.
func DecodeMessage(head *provider.Head) (seq, ack uint32, space, tag uint64) {
	return binary.LittleEndian.Uint32(head[4:]), binary.LittleEndian.Uint32(head[8:]),
		binary.LittleEndian.Uint64(head[12:]), binary.LittleEndian.Uint64(head[20:])
}

// Decode reads each byte of head once, since a peer may be able to change it.
func (h *Header) Decode(head *provider.Head) {
	first := binary.LittleEndian.Uint32(head[0:])
	h.Kind, h.Flags, h.Conn = Kind(first), uint8(first>>8), uint16(first>>16)
	h.Seq = binary.LittleEndian.Uint32(head[4:])
	h.Ack = binary.LittleEndian.Uint32(head[8:])
	h.A = binary.LittleEndian.Uint64(head[12:])
	h.B = binary.LittleEndian.Uint64(head[20:])
}
