package fabrictest

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
)

const allRights = fabric.RemoteRead | fabric.RemoteWrite | fabric.RemoteAtomic

// A testRegion is memory that the owner has registered and the user accesses.
type testRegion struct {
	t           *testCase
	user, owner *endpoint
	region      handle[*localRegion]
	key         fabric.Key
	want        []byte // what its memory should hold

	writesDirectly bool // writes may complete with no help from the owner
}

// A localRegion is the part of a testRegion that is in the owner's process.
type localRegion struct {
	*fabric.Region
	memory []byte
}

type registration struct {
	Size, Skew int // Skew is how far past an aligned address it starts
	Rights     fabric.Access
}

var (
	registerRegion = remote(func(e handle[*localEndpoint], r registration) (handle[*localRegion], fabric.Key, error) {
		memory := append(make([]byte, r.Skew, r.Skew+r.Size), noiseFor(exposedID, r.Size)...)[r.Skew:]
		region, err := e.local().Register(memory, r.Rights)
		if err != nil {
			return handle[*localRegion]{}, fabric.Key{}, err
		}
		return store(e.t, &localRegion{region, memory}), region.Key(), nil
	})
	closeRegion = remote(func(r handle[*localRegion]) error { return r.local().Close() })
	viewRegion  = remote(func(r handle[*localRegion]) []byte { return r.local().memory })
	// fillRegion has the owner overwrite the region with a payload.
	fillRegion = remote(func(r handle[*localRegion], id int) { copy(r.local().memory, noiseFor(id, len(r.local().memory))) })
)

func (t *testCase) register(user, owner *endpoint, size int, rights fabric.Access) *testRegion {
	x, err := t.tryRegister(user, owner, registration{Size: size, Rights: rights})
	t.ok(err, "Register")
	return x
}

func (t *testCase) tryRegister(user, owner *endpoint, r registration) (*testRegion, error) {
	region, key, err := registerRegion(owner.handle, r)
	return &testRegion{t: t, user: user, owner: owner, region: region, key: key, want: payload(exposedID, r.Size)}, err
}

func (x *testRegion) Close() error { return closeRegion(x.region) }

// peer is the owner as the user sees it. A user that makes accesses is in this process.
func (x *testRegion) peer() *fabric.Peer { return x.user.peer.local() }

// memory is what the owner would find in the region now.
func (x *testRegion) memory() []byte { return viewRegion(x.region) }

// openRegion returns a region with every right, between two new endpoints. The owner
// is in the far process.
func (t *testCase) openRegion(size int, settings ...setting) *testRegion {
	a, b := t.pair(settings...)
	return t.register(a, b, size, allRights)
}

func segment(offset int, buf []byte) fabric.Segment {
	return fabric.Segment{Offset: int64(offset), Buf: buf}
}

func (x *testRegion) postRead(offset int, into []byte) request {
	return x.postReads(segment(offset, into))
}

func (x *testRegion) postWrite(offset int, from []byte) request {
	copy(x.want[offset:], from)
	return x.postWrites(segment(offset, from))
}

func (x *testRegion) postReads(segments ...fabric.Segment) request {
	return x.t.requestOf(x.peer().PostRead(x.key, segments...), nil)
}

func (x *testRegion) postWrites(segments ...fabric.Segment) request {
	return x.t.requestOf(x.peer().PostWrite(x.key, segments...), nil)
}

func (x *testRegion) read(offset, size int) {
	buf := make([]byte, size+slack)
	x.t.ok(x.peer().Read(x.t.ctx, x.key, int64(offset), buf[:size]), fmt.Sprintf("reading %d bytes", size))
	x.matches(offset, buf[:size])
	x.t.require(bytes.Equal(buf[size:], make([]byte, slack)), "a read of %d bytes wrote beyond its buffer", size)
}

func (x *testRegion) write(offset, id, size int) {
	data := payload(id, size)
	copy(x.want[offset:], data)
	x.t.ok(x.peer().Write(x.t.ctx, x.key, int64(offset), data), fmt.Sprintf("writing %d bytes", size))
	scribble(data)
}

// add checks that a fetch-add finds the word as the accesses so far have left it.
func (x *testRegion) add(offset int, delta uint64) {
	want := binary.NativeEndian.Uint64(x.want[offset:])
	old, err := x.peer().FetchAdd(x.t.ctx, x.key, int64(offset), delta)
	x.t.ok(err, "FetchAdd")
	x.t.require(old == want, "FetchAdd found %#x, want %#x", old, want)
	binary.NativeEndian.PutUint64(x.want[offset:], want+delta)
}

func (x *testRegion) matches(offset int, got []byte) {
	x.t.require(bytes.Equal(got, x.want[offset:][:len(got)]), "the %d bytes read at %d are not the region's", len(got), offset)
}

// settle orders the owner's use of its memory with the accesses before and after, in
// a way that the race detector can see.
func (x *testRegion) settle() { x.t.roundTrip(x.user, x.owner) }

// intact checks that the memory shows every write, and nothing else.
func (x *testRegion) intact() {
	x.settle()
	x.t.require(bytes.Equal(x.memory(), x.want), "the region does not hold exactly what was written")
	x.settle()
}

// lease makes later reads direct, where the provider can do that.
func (x *testRegion) lease() *testRegion {
	x.read(0, 1)
	x.settle()
	return x
}

// leaseWriting does the same for writes.
func (x *testRegion) leaseWriting() *testRegion {
	x.write(0, 99, 5000)
	x.settle()
	x.writesDirectly = true
	return x
}
