package cm

import (
	"encoding/binary"
	"net/netip"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These follow the kernel's rdma/rdma_user_cm.h. A command is one write.
const (
	opCreate       = 0
	opDestroy      = 1
	opResolveRoute = 4
	opConnect      = 6
	opListen       = 7
	opAccept       = 8
	opGetEvent     = 12
	opSetOption    = 14
	opBind         = 20
	opResolveAddr  = 21

	addrResolved    = 0
	routeResolved   = 2
	connectRequest  = 4
	connectResponse = 5
	rejected        = 8
	established     = 9

	invalidService = 8 // the reason for a rejection that the kernel makes, where nobody listens

	spaceTCP, spaceIB = 0x106, 0x13f
	reliable          = 2

	levelID, optionOneFamily = 0, 2
	levelIB, optionPath      = 1, 1

	resolveMillis = 1000
)

type (
	sockaddr [128]byte

	createCommand struct {
		User, Response uint64
		Space          uint16
		Type           uint8
		_              [5]byte
	}
	destroyCommand struct {
		Response uint64
		ID, _    uint32
	}
	bindCommand struct {
		ID      uint32
		Size, _ uint16
		Addr    sockaddr
	}
	resolveCommand struct {
		ID, Millis       uint32
		FromSize, ToSize uint16
		_                uint32
		From, To         sockaddr
	}
	numberCommand struct{ ID, Number uint32 }
	optionCommand struct {
		Value                 uint64
		ID, Level, Name, Size uint32
	}
	parameters struct {
		QP, _    uint32
		Data     [256]byte
		DataSize uint8
		_        [6]byte
		Valid    uint8
	}
	connectCommand struct {
		Parameters parameters
		ID, _      uint32
	}
	acceptCommand struct {
		User uint64
		connectCommand
	}
	event struct {
		User             uint64
		ID, Kind, Status uint32
		Parameters       parameters
		_                [44]byte
	}
)

// nameOffset leaves zeros at the start of a request's private data. On InfiniBand the sender's kernel
// overwrites the first byte, and the receiver's takes a 4 or 6 in the second for the start of an IP header.
const nameOffset = 8

func requestFor(name uint64, qp uint32) parameters {
	p := parameters{QP: qp, DataSize: nameOffset + 8, Valid: 1}
	binary.LittleEndian.PutUint64(p.Data[nameOffset:], name)
	return p
}

// name is the Link that a request asks for.
func (p *parameters) name() uint64 { return binary.LittleEndian.Uint64(p.Data[nameOffset:]) }

// command sends a struct of the kinds above.
func command[T any](fd int, op uint32, body T, responseSize int) error {
	b := binary.NativeEndian.AppendUint32(nil, op)
	b = binary.NativeEndian.AppendUint16(b, uint16(binary.Size(body)))
	b = binary.NativeEndian.AppendUint16(b, uint16(responseSize))
	b, _ = binary.Append(b, binary.NativeEndian, body) // its size is fixed
	for {
		if _, err := unix.Write(fd, b); err != unix.EINTR {
			return err
		}
	}
}

// lend gives use an address for the kernel, which holds only during that call.
func lend(buf []byte, use func(addr uint64) error) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&buf[0])
	return use(uint64(uintptr(unsafe.Pointer(&buf[0]))))
}

func create(fd int, user uint64, infiniBand bool) (uint32, error) {
	response, space := make([]byte, 4), uint16(spaceTCP)
	if infiniBand {
		space = spaceIB
	}
	err := lend(response, func(addr uint64) error {
		return command(fd, opCreate, createCommand{User: user, Response: addr, Space: space, Type: reliable}, len(response))
	})
	return binary.NativeEndian.Uint32(response), err
}

// destroy fails only for an id that went with its device.
func destroy(fd int, id uint32) {
	_ = lend(make([]byte, 4), func(addr uint64) error { return command(fd, opDestroy, destroyCommand{Response: addr, ID: id}, 4) })
}

func setOption(fd int, id, level, name uint32, value []byte) error {
	return lend(value, func(addr uint64) error {
		return command(fd, opSetOption, optionCommand{addr, id, level, name, uint32(len(value))}, 0)
	})
}

func nextEvent(fd int) (e event, err error) {
	response := make([]byte, binary.Size(e))
	err = lend(response, func(addr uint64) error { return command(fd, opGetEvent, addr, len(response)) })
	if err == nil {
		_, err = binary.Decode(response, binary.NativeEndian, &e)
	}
	return e, err
}

// sockaddr encodes one end of the path.
func (p Path) sockaddr(gid [16]byte, port uint16) (addr sockaddr, size uint16) {
	binary.BigEndian.PutUint16(addr[2:], port)
	switch ip := netip.AddrFrom16(gid); {
	case p.InfiniBand:
		binary.NativeEndian.PutUint16(addr[:], unix.AF_IB)
		binary.BigEndian.PutUint16(addr[2:], p.PartitionKey)
		copy(addr[8:], gid[:])
		binary.BigEndian.PutUint64(addr[24:], serviceID(port))
		binary.BigEndian.PutUint64(addr[32:], ^uint64(0))
		return addr, 48
	case ip.Is4In6():
		binary.NativeEndian.PutUint16(addr[:], unix.AF_INET)
		copy(addr[4:], gid[12:])
		return addr, unix.SizeofSockaddrInet4
	case ip.IsLinkLocalUnicast():
		binary.NativeEndian.PutUint32(addr[24:], p.Interface)
	}
	binary.NativeEndian.PutUint16(addr[:], unix.AF_INET6)
	copy(addr[8:], gid[:])
	return addr, unix.SizeofSockaddrInet6
}

func serviceID(port uint16) uint64 { return spaceIB<<16 | uint64(port) }

// record is the path as the subnet manager would give it, which spares that a query for every connection.
func (p Path) record(port uint16) []byte {
	const (
		bothWays   = 1 | 2 | 8 | 32 // for management packets, primary, outbound, and inbound in reverse
		reversible = 0x80 | 1
		exactly    = 2 << 6
		mtu256     = 1
		leastRate  = 2
		lifetime   = 16 // 268 ms
	)
	b := binary.NativeEndian.AppendUint32(nil, bothWays)
	b = binary.BigEndian.AppendUint64(append(b, 0, 0, 0, 0), serviceID(port))
	b = append(append(b, p.Remote[:]...), p.Local[:]...)
	b = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(b, p.RemoteLID), p.LocalLID)
	b = binary.BigEndian.AppendUint16(append(b, 0, 0, 0, 0, 0, reversible), p.PartitionKey)
	b = append(b, 0, p.ServiceLevel, exactly|mtu256, exactly|leastRate, exactly|lifetime)
	return append(b, make([]byte, 7)...)
}
