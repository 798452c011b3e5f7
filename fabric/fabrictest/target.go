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
	t           *trial
	user, owner *party
	region      handle[*registered]
	key         fabric.Key
	want        []byte // what its memory should hold

	writesDirectly bool // perhaps, and then with no help from the owner
}

// registered is a target as its owner's process sees it.
type registered struct {
	*fabric.Region
	memory []byte
}

type registration struct {
	Size, Skew int // Skew is how far past an aligned address it starts
	Rights     fabric.Access
}

type regionCard struct {
	ID  id[*registered]
	Key fabric.Key
}

var (
	register = define("region.open", func(c call, r *resident, args registration) answer[regionCard] {
		memory := append(make([]byte, args.Skew, args.Skew+args.Size), noiseFor(exposedID, args.Size)...)[args.Skew:]
		region, err := r.Register(memory, args.Rights)
		if err != nil {
			return answerOf(regionCard{}, err)
		}
		return answerOf(regionCard{keep(c.trial, &registered{region, memory}), region.Key()}, nil)
	})
	closeRegion = define("region.close", func(_ call, r *registered, _ none) outcome { return outcome{r.Close()} })
	viewRegion  = define("region.view", func(_ call, r *registered, _ none) content { return r.memory })
	fillRegion  = defineAction("region.fill", func(_ call, r *registered, id int) { copy(r.memory, noiseFor(id, len(r.memory))) })
)

func (t *trial) target(user, owner *party, size int, rights fabric.Access) *target {
	x, err := t.tryTarget(user, owner, registration{Size: size, Rights: rights})
	t.ok(err, "Register")
	return x
}

func (t *trial) tryTarget(user, owner *party, r registration) (*target, error) {
	card, err := register.on(owner.handle, r).split()
	return &target{t: t, user: user, owner: owner, region: card.ID.at(owner.place), key: card.Key, want: payload(exposedID, r.Size)}, err
}

func (x *target) Key() fabric.Key { return x.key }
func (x *target) Close() error    { return closeRegion.on(x.region, none{}).err }

// peer is the owner as the user sees it. A user that makes accesses is in this process.
func (x *target) peer() *fabric.Peer { return x.user.peer.here() }

// memory is what the owner would find in the region now.
func (x *target) memory() []byte { return viewRegion.on(x.region, none{}) }

// fill has the owner overwrite the region with this payload.
func (x *target) fill(id int) { fillRegion.on(x.region, id) }

// openTarget returns a target with every right, between two new parties. The owner
// is in the far process.
func (t *trial) openTarget(size int, settings ...setting) *target {
	a, b := t.pair(settings...)
	return t.target(a, b, size, allRights)
}

func segment(offset int, buf []byte) fabric.Segment {
	return fabric.Segment{Offset: int64(offset), Buf: buf}
}

func (x *target) postRead(offset int, into []byte) request {
	return x.postReads(segment(offset, into))
}

func (x *target) postWrite(offset int, from []byte) request {
	copy(x.want[offset:], from)
	return x.postWrites(segment(offset, from))
}

func (x *target) postReads(segments ...fabric.Segment) request {
	return x.user.adopt(x.peer().PostRead(x.key, segments...))
}

func (x *target) postWrites(segments ...fabric.Segment) request {
	return x.user.adopt(x.peer().PostWrite(x.key, segments...))
}

func (x *target) read(offset, size int) {
	buf := make([]byte, size+slack)
	x.t.ok(x.peer().Read(x.t.ctx, x.Key(), int64(offset), buf[:size]), fmt.Sprintf("reading %d bytes", size))
	x.matches(offset, buf[:size])
	x.t.require(bytes.Equal(buf[size:], make([]byte, slack)), "a read of %d bytes wrote beyond its buffer", size)
}

func (x *target) write(offset, id, size int) {
	data := payload(id, size)
	copy(x.want[offset:], data)
	x.t.ok(x.peer().Write(x.t.ctx, x.Key(), int64(offset), data), fmt.Sprintf("writing %d bytes", size))
	scribble(data)
}

// add checks that a fetch-add finds the word as the accesses so far have left it.
func (x *target) add(offset int, delta uint64) {
	want := binary.NativeEndian.Uint64(x.want[offset:])
	old, err := x.peer().FetchAdd(x.t.ctx, x.Key(), int64(offset), delta)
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
	x.t.require(bytes.Equal(x.memory(), x.want), "the region does not hold exactly what was written")
	x.settle()
}

// lease makes later reads direct, where the provider can do that.
func (x *target) lease() {
	x.read(0, 1)
	x.settle()
}

// leaseWriting does the same for writes.
func (x *target) leaseWriting() {
	x.write(0, 99, 5000)
	x.settle()
	x.writesDirectly = true
}

// eachLease runs check on a new target, on one that has been read before, and on one
// that has been written, if that makes a difference.
func (t *trial) eachLease(size int, check func(*trial, *target)) {
	after := func(label string, prepare func(*target)) {
		t.part(label, func(t *trial) {
			x := t.openTarget(size)
			prepare(x)
			check(t, x)
		})
		t.exitIfDecided()
	}
	after("first access", func(*target) {})
	after("after a read", (*target).lease)
	if t.writesDirectly() {
		after("after a write", (*target).leaseWriting)
	}
}
