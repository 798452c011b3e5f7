//go:build soak

package soak

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
)

// playBadMemory has a rank use a mapped file that is truncated, as a region and as the
// buffer of a send and of a receive. Each operation must fail on both sides, and no other.
func (s *injector) playBadMemory() {
	r, client := s.anyRank(), s.startClient()
	forRank, forClient := s.parts(r.Process, client)
	s.await(useBadMemory.Start(r.Process, forRank), useGoodMemory.Start(client, forClient))
	s.connect(r.Process, client)
	s.closeClient(client)
}

const (
	regionKeyTag = iota
	fromBadMemoryTag
	intoBadMemoryTag

	mappingUnit = 64 << 10 // a whole number of pages everywhere
)

// mappingSizes returns a mapping's size, which is announced on every provider, and how much
// of it the file keeps.
func (p part) mappingSizes() (size, kept int) {
	random := p.random()
	units := 2 + anySize(random, 30)
	return units * mappingUnit, random.IntN(units) * mappingUnit
}

var useBadMemory = newSide("use bad memory", func(s side) error {
	size, kept := s.mappingSizes()
	fd, err := unix.MemfdCreate("soak", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		return err
	}
	buf, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(buf) }() // it fails only for a range that is not a mapping
	region, err := self.endpoint.Register(buf, fabric.RemoteRead|fabric.RemoteWrite|fabric.RemoteAtomic)
	if err != nil {
		return err
	}
	defer region.Close()
	key, err := region.Key().MarshalBinary()
	if err := errors.Join(err, unix.Ftruncate(fd, int64(kept))); err != nil {
		return err
	}
	if err := s.space().Send(s.ctx, s.peer, regionKeyTag, key); err != nil {
		return err
	}
	sendErr := s.space().Send(s.ctx, s.peer, fromBadMemoryTag, buf)
	_, recvErr := s.space().Recv(s.ctx, s.match(intoBadMemoryTag), buf)
	return errors.Join(
		expect(sendErr, fabric.ErrFault, "a send from a truncated file"),
		expect(recvErr, fabric.ErrFault, "a receive into a truncated file"))
})

var useGoodMemory = newSide("use good memory", func(s side) error {
	size, kept := s.mappingSizes()
	buf := make([]byte, size)
	status, err := s.space().Recv(s.ctx, s.match(regionKeyTag), buf)
	if err != nil {
		return err
	}
	var key fabric.Key
	if err := key.UnmarshalBinary(buf[:status.Len]); err != nil {
		return err
	}
	tail := buf[:1+anySize(s.random(), size-1)] // it ends where the mapping does
	offset := int64(size - len(tail))
	_, addErr := s.peer.FetchAdd(s.ctx, key, int64(kept), 1)
	return errors.Join(
		expect(addErr, fabric.ErrFault, "an atomic past the file's end"),
		expect(s.peer.Read(s.ctx, key, offset, tail), fabric.ErrFault, "a read past the file's end"),
		expect(s.peer.Write(s.ctx, key, offset, tail), fabric.ErrFault, "a write past the file's end"),
		expect(s.peer.Read(s.ctx, key, 0, buf[:kept]), nil, "a read of what the file keeps"),
		expect(s.receive(s.ctx, fromBadMemoryTag, size), fabric.ErrFault, "a receive from a truncated file"),
		expect(s.send(intoBadMemoryTag, size), fabric.ErrFault, "a send to a truncated file"))
})
