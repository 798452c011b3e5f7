//go:build lab

package test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A vast message is a length of zeros that 32 bits cannot hold, and then a tail.
const (
	vastZeros = 1 << 32
	vastTail  = 8 * mib
)

func TestAMessageOfOverFourGiBArrivesWhole(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		a, b := connected(t, host, host)
		sending := sendVast.Start(a, b.Token)
		assert.Equal(t, vastZeros+vastTail, receiveVast.Run(b, a.Token))
		sending.Wait()
		closeAll(t, a, b)
	})
}

// mapVast returns room for the message that takes little memory, since the part for
// the zeros is one piece mapped over and over. It lasts as long as the process.
func mapVast() ([]byte, error) {
	const piece, access = 4 * mib, unix.PROT_READ | unix.PROT_WRITE
	fd, err := unix.MemfdCreate("zeros", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "zeros")
	defer file.Close()
	buf, err := unix.Mmap(-1, 0, vastZeros+vastTail, access, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	err = errors.Join(err, file.Truncate(piece))
	for at := 0; err == nil && at < vastZeros; at += piece {
		_, err = unix.MmapPtr(fd, 0, unsafe.Pointer(&buf[at]), piece, access, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE)
	}
	return buf, err
}

var sendVast = lab.NewTask("send a vast message", func(ctx context.Context, r *lab.Rank, to string) error {
	buf, err := mapVast()
	if err != nil {
		return err
	}
	copy(buf[vastZeros:], lab.Payload(1, vastTail))
	return r.Peer(to).Send(ctx, 1, buf)
})

var receiveVast = lab.NewRole("receive a vast message", func(ctx context.Context, r *lab.Rank, from string) (int, error) {
	buf, err := mapVast()
	if err != nil {
		return 0, err
	}
	status, err := r.Peer(from).Recv(ctx, 1, buf)
	if err == nil && !bytes.Equal(buf[vastZeros-vastTail:], append(make([]byte, vastTail), lab.Payload(1, vastTail)...)) {
		err = errors.New("bytes went to the wrong place")
	}
	return status.Len, err
})
