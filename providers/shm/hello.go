package shm

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

// Each side sends one hello over the socket: the magic, the version of the
// segment's layout, and the bit of its doorbell that the other should ring. The doorbell
// comes with it, and from the dialler the segment too. An endpoint that has no bit
// to spare says so, and hangs up.
const (
	magic         = "weft-shm"
	layoutVersion = 3
	helloSize     = len(magic) + 4
	noBit         = 1<<16 - 1
)

var (
	errBadHello = fmt.Errorf("%w: what came is not a Weft hello", provider.ErrCorrupt)
	errPeerFull = fmt.Errorf("it has its limit of %d shm connections", maxConns)
)

func sendHello(socket, bit int, fds ...int) error {
	hello := binary.LittleEndian.AppendUint16([]byte(magic), layoutVersion)
	hello = binary.LittleEndian.AppendUint16(hello, uint16(bit))
	return sock.Explain("sendmsg", unix.Sendmsg(socket, hello, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL))
}

// receiveHello establishes the connection, if its hello has come.
func (c *conn) receiveHello() error {
	hello, rights := make([]byte, helloSize+1), make([]byte, unix.CmsgSpace(2*4))
	n, rightsLen, flags, _, err := unix.Recvmsg(c.fd, hello, rights, unix.MSG_CMSG_CLOEXEC)
	// A reset means that it closed without reading ours. The kernel reports that once, ahead of what it had sent.
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNRESET) {
		return nil
	}
	fds := parseRights(rights[:max(rightsLen, 0)])
	defer func() {
		for _, fd := range fds {
			sock.Close(fd)
		}
	}()
	switch {
	case err != nil || n == 0:
		return errors.New("it hung up before its hello")
	case n != helloSize || string(hello[:len(magic)]) != magic:
		return errBadHello
	case flags&unix.MSG_CTRUNC != 0:
		return sock.Explain("recvmsg", unix.EMFILE)
	}
	if version := binary.LittleEndian.Uint16(hello[len(magic):]); version != layoutVersion {
		if !c.dialled {
			_ = sendHello(c.fd, c.bit) // so that it can tell its user too
		}
		return fmt.Errorf("its shm layout has version %d and ours %d: run the same Weft on both", version, layoutVersion)
	}
	bit := int(binary.LittleEndian.Uint16(hello[len(magic)+2:]))
	if bit == noBit {
		return errPeerFull
	}
	return c.establish(bit, fds)
}

func parseRights(rights []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(rights)
	for i := range messages {
		some, _ := unix.ParseUnixRights(&messages[i])
		fds = append(fds, some...)
	}
	return fds
}
