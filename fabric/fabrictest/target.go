package fabrictest

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
)

const allRights = fabric.RemoteRead | fabric.RemoteWrite | fabric.RemoteAtomic

// A target is a region of the owner's, which the user accesses.
type target struct {
	*fabric.Region
	t           *trial
	user, owner *party
	memory      []byte
	want        []byte // what memory should hold
}

func (t *trial) target(user, owner *party, size int, rights fabric.Access) *target {
	x := &target{t: t, user: user, owner: owner, memory: payload(exposedID, size), want: payload(exposedID, size)}
	var err error
	x.Region, err = owner.Register(x.memory, rights)
	t.ok(err, "Register")
	return x
}

// openTarget returns a target with every right, between two new parties.
func (t *trial) openTarget(size int, settings ...setting) *target {
	a, b := t.pair(settings...)
	return t.target(a, b, size, allRights)
}

func segment(offset int, buf []byte) fabric.Segment {
	return fabric.Segment{Offset: int64(offset), Buf: buf}
}

func (x *target) postRead(offset int, into []byte) fabric.Request {
	return x.user.peer.PostRead(x.Key(), segment(offset, into))
}

func (x *target) postWrite(offset int, from []byte) fabric.Request {
	copy(x.want[offset:], from)
	return x.user.peer.PostWrite(x.Key(), segment(offset, from))
}

func (x *target) read(offset, size int) {
	buf := make([]byte, size+slack)
	x.t.ok(x.user.peer.Read(x.t.ctx, x.Key(), int64(offset), buf[:size]), fmt.Sprintf("reading %d bytes", size))
	x.matches(offset, buf[:size])
	x.t.require(bytes.Equal(buf[size:], make([]byte, slack)), "a read of %d bytes wrote beyond its buffer", size)
}

func (x *target) write(offset, id, size int) {
	data := payload(id, size)
	copy(x.want[offset:], data)
	x.t.ok(x.user.peer.Write(x.t.ctx, x.Key(), int64(offset), data), fmt.Sprintf("writing %d bytes", size))
	scribble(data)
}

// add checks that a fetch-add finds the word as the accesses so far have left it.
func (x *target) add(offset int, delta uint64) {
	want := binary.NativeEndian.Uint64(x.want[offset:])
	old, err := x.user.peer.FetchAdd(x.t.ctx, x.Key(), int64(offset), delta)
	x.t.ok(err, "FetchAdd")
	x.t.require(old == want, "FetchAdd found %#x, want %#x", old, want)
	binary.NativeEndian.PutUint64(x.want[offset:], want+delta)
}

func (x *target) matches(offset int, got []byte) {
	x.t.require(bytes.Equal(got, x.want[offset:][:len(got)]), "the %d bytes read at %d are not the region's", len(got), offset)
}

// settle orders the owner's use of its memory with the accesses before and after, in
// a way that the race detector can see.
func (x *target) settle() { x.t.roundTrip(x.user, x.owner) }

// intact checks that the memory shows every write, and nothing else.
func (x *target) intact() {
	x.settle()
	x.t.require(bytes.Equal(x.memory, x.want), "the region does not hold exactly what was written")
	x.settle()
}

// lease makes later reads direct, where the provider can do that.
func (x *target) lease() {
	x.read(0, 1)
	x.settle()
}

// eachLease runs check on a new target, and on one that has been read before.
func (t *trial) eachLease(size int, check func(*trial, *target)) {
	for _, label := range []string{"first access", "after a read"} {
		t.part(label, func(t *trial) {
			x := t.openTarget(size)
			if label == "after a read" {
				x.lease()
			}
			check(t, x)
		})
		t.exitIfDecided()
	}
}
