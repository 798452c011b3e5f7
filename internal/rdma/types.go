package rdma

import (
	"fmt"
	"structs"
)

// The structs with a host layout are passed to C as they are. Each has a twin in
// shim.h, and none holds a Go pointer.

// Limits are a device's fixed properties.
type Limits struct {
	_            structs.HostLayout
	Transport    Transport
	Ports        uint32
	ReadsIssued  uint32 // at once, by one queue pair
	ReadsServed  uint32
	Vendor, Part uint32
}

// SoftRoCE is the Vendor of the kernel's software device.
const SoftRoCE = 0xffffff

// Transport is a device's protocol family.
type Transport uint32

// The values are those of enum ibv_transport_type.
const (
	InfiniBand Transport = 0 // also RoCE and Omni-Path
	IWARP      Transport = 1
)

// A Port is the present state of one port.
type Port struct {
	_          structs.HostLayout
	State      PortState
	MTU        MTU
	MaxMessage uint32
	LID        uint16
	Ethernet   bool
	NeedsGID   bool // a LID alone does not address it
}

// PortState is an enum ibv_port_state.
type PortState uint32

// The states of a port.
const (
	PortDown PortState = iota + 1
	PortInitializing
	PortArmed
	PortActive
)

func (s PortState) String() string {
	if s < PortDown || s > PortActive {
		return fmt.Sprintf("in state %d", uint32(s))
	}
	return [...]string{"down", "initializing", "armed", "active"}[s-PortDown]
}

// MTU is an enum ibv_mtu.
type MTU uint32

// The least and the greatest MTU.
const (
	MTU256  MTU = 1
	MTU4096 MTU = 5
)

// Bytes gives the size that m stands for.
func (m MTU) Bytes() int { return 128 << m }

// A GID is one entry of a port's address table.
type GID struct {
	_         structs.HostLayout
	_         [0]uint64
	Value     [16]byte
	Index     uint32
	Port      uint32
	Type      GIDType
	Interface uint32 // the index of its network interface, or zero
}

// GIDType is an enum ibv_gid_type.
type GIDType uint32

// The types of GID.
const (
	GIDInfiniBand GIDType = iota
	GIDRoCEv1
	GIDRoCEv2
)

func (t GIDType) String() string {
	if t > GIDRoCEv2 {
		return fmt.Sprintf("type %d", uint32(t))
	}
	return [...]string{"InfiniBand", "RoCE v1", "RoCE v2"}[t]
}

// A Route leads from a local port to a remote one.
type Route struct {
	_            structs.HostLayout
	GID          [16]byte
	LID          uint16
	Port         uint8
	SourceIndex  uint8 // of the local GID
	TrafficClass uint8 // needs Global
	ServiceLevel uint8
	Global       bool // address by GID
}

// A Shape describes a queue pair to make.
type Shape struct {
	_        structs.HostLayout
	Sends    uint32
	Receives uint32 // zero to use the Queue's shared receives
	Inline   uint32 // a wish; see [QP.MaxInline]
	Datagram bool
}

// EFA is what an Elastic Fabric Adapter offers.
type EFA struct {
	_         structs.HostLayout
	Sends     uint32 // the deepest queues
	Receives  uint32
	MaxRDMA   uint32 // in bytes
	Abilities Abilities
}

// Abilities differ between generations of EFA.
type Abilities uint32

// The values are those of efadv.h, whose older releases lack the last.
const (
	CanRead         Abilities = 1
	CanLimitRetries Abilities = 2 // of a send that finds no receive
	CanWrite        Abilities = 8
)

// Has reports whether the device has the ability.
func (e EFA) Has(a Abilities) bool { return e.Abilities&a != 0 }

// An SRDShape describes an [SRD] to make.
type SRDShape struct {
	_               structs.HostLayout
	Sends, Receives uint32
	QKey            uint32
	NotReadyRetries uint8 // up to 6, given CanLimitRetries; zero leaves them endless
	Reads           bool  // given CanRead
}

// A Link is what a reliable queue pair needs to reach its partner.
type Link struct {
	_                   structs.HostLayout
	RemoteQP            uint32
	LocalPSN, RemotePSN uint32
	MTU                 MTU
	Access              Access
	Partition           uint16 // an index in the port's table
	ReadsIssued         uint8
	ReadsServed         uint8
	AckTimeout          uint8 // 4.096 µs times two to this power
	Retries             uint8
	NotReadyDelay       uint8 // an InfiniBand RNR timer code; such retries never end
	Route               Route
}

// An Op is what a piece of Work does.
type Op uint32

// The operations. Receives ignore theirs.
const (
	Send            Op = iota
	SendInline         // the buffer is free once posted
	SendUnsignalled    // inline, and completes only if it fails; its slot is free once later work completes
	Read
	Probe // writes no bytes: the peer's device answers it without a receive, if its queue pair allows RemoteWrite
)

// Work is one request, on one range of a Region.
type Work struct {
	_          structs.HostLayout
	ID         uint64
	Addr       uint64
	RemoteAddr uint64 // for a Read
	Handle     uint64 // for a datagram or an SRD
	Op         Op
	Len        uint32
	LocalKey   uint32
	RemoteKey  uint32 // for a Read
	RemoteQP   uint32 // with Handle
	QKey       uint32 // with Handle
	Immediate  uint32 // unless zero, rides with a send on a reliable queue pair
}

// A Completion ends one piece of Work.
type Completion struct {
	_         structs.HostLayout
	ID        uint64
	QP        uint32
	Len       uint32 // of a successful receive
	Status    uint32 // zero for success
	Vendor    uint32
	Immediate uint32 // of a successful receive, or zero
}

// Err explains a failure, and is nil for a success.
func (c *Completion) Err() error {
	if c.Status == 0 {
		return nil
	}
	reason, known := statusReasons[c.Status]
	if !known {
		reason = "the device reported a failure"
	}
	return fmt.Errorf("%s (status %d, vendor code %#x)", reason, c.Status, c.Vendor)
}

// statusReasons is keyed by enum ibv_wc_status.
var statusReasons = map[uint32]string{
	1:  "a message was longer than its buffer",
	2:  "the device could not send on this queue pair",
	4:  "a local buffer was not registered",
	5:  "the queue pair has failed",
	9:  "the peer's device found the request invalid",
	10: "the peer's memory is no longer exposed",
	11: "the peer's device could not finish the request",
	12: "the peer's device does not answer: the peer has ended, or the link to it is down",
}

// An Event is a notice from a device that belongs to no piece of Work.
type Event struct {
	_    structs.HostLayout
	Kind EventKind
	QP   uint32 // for ReceivesDrained
}

// EventKind groups events by what they call for.
type EventKind uint32

// The kinds of event.
const (
	OtherEvent      EventKind = iota
	PortChanged               // in state, address or partitions
	ReceivesDrained           // a failed queue pair will take no more shared receives
	DeviceFailed              // or one of its Queues did
)
