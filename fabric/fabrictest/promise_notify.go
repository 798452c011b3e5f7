package fabrictest

import (
	"bytes"
	"encoding/binary"

	"github.com/weft-fabric/weft/fabric"
)

var notifyRules = []rule{
	{"notify/visible", "A write's notice comes once, with its envelope, when every byte is there.", checkNotifyVisible},
	{"notify/refused", "A write that is refused sends no notice.", checkNotifyRefused},
	{"notify/budget", "Notices that nobody receives hold up later ones, and no other access.", checkNotifyBudget},
	{"access/posted-atomics", "Posted atomics each apply once, and give the old word.", checkPostedAtomics},
	{"access/vector-atomics", "An atomic on a run of numbers changes each, and gives the old ones.", checkVectorAtomics},
}

func (x *testRegion) postNotifying(envelope fabric.Envelope, segments ...fabric.Segment) request {
	for _, s := range segments {
		copy(x.want[s.Offset:], s.Buf)
	}
	return x.t.requestOf(x.peer().PostWriteNotify(x.key, envelope, segments...), nil)
}

// awaitNotice looks at the region in the owner's process, as soon as the notice is there.
var awaitNotice = remote(func(s space, r handle[*localRegion], tag fabric.Tag) (status, []byte, error) {
	got, err := s.local().Recv(s.t.ctx, fabric.Match{Tag: tag}, nil)
	return s.t.statusOf(got), bytes.Clone(r.local().memory), err
})

func (x *testRegion) notify(id int, segments ...fabric.Segment) {
	t, envelope := x.t, fabric.Envelope{Tag: 9, Data: uint64(id)}
	write := x.postNotifying(envelope, segments...)
	got, memory, err := awaitNotice(x.owner.space, x.region, envelope.Tag)
	t.ok(err, "receiving a notice")
	t.require(got == status{From: x.owner.peer, Tag: envelope.Tag, Data: envelope.Data}, "notice %d gave %+v", id, got)
	t.require(bytes.Equal(memory, x.want), "notice %d came before its bytes", id)
	t.wait(write, "a write that notifies")
}

func checkNotifyVisible(t *testCase) {
	x := t.openRegion(2 << 20).leaseWriting()
	x.notify(0)
	for id, size := range accessSizes {
		x.notify(1+id, segment(id, payload(id, size)))
		x.settle()
		x.notify(101+id, segment(len(x.want)-size/2, payload(50+id, size/2)), segment(0, payload(100+id, size/2)))
		x.settle()
	}
	t.requireAllReceived(x.user, x.owner)
}

func checkNotifyRefused(t *testCase) {
	x := t.openRegion(large)
	for _, size := range []int{small, large} {
		write := x.peer().PostWriteNotify(x.key, fabric.Envelope{Tag: 1}, segment(len(x.want)-size+1, payload(1, size)))
		t.is(errOf(write.Wait(t.ctx)), fabric.ErrAccess, "a write out of range")
	}
	t.requireAllReceived(x.user, x.owner)
	x.intact()
}

func checkNotifyBudget(t *testCase) {
	x := t.openRegion(small, tightBudget)
	writes := make([]request, (sharedBudget+ownBudget)/messageOverhead)
	for i := range writes {
		writes[i] = x.postNotifying(fabric.Envelope{Tag: 1}, segment(8, []byte{1}))
	}
	t.eventually("a warning about the budget", func() bool {
		x.add(0, 1)
		return x.owner.budgetWarnings() > 0
	})
	for range 20 {
		x.add(0, 1)
	}
	t.require(!writes[len(writes)-1].Done(), "more notices were sent than the budget holds")
	discard := postDiscard(x.owner.space, anything)
	t.waitAll(writes...)
	discard.Cancel()
	got, _ := discard.Wait(t.ctx)
	t.require(got.Len == len(writes), "%d writes gave %d notices", len(writes), got.Len)
}

func checkPostedAtomics(t *testCase) {
	x := t.openRegion(small)
	start, seen := binary.NativeEndian.Uint64(x.want), map[uint64]bool{}
	adds := make([]fabric.Request, 1000)
	for i := range adds {
		adds[i] = x.peer().PostFetchAdd(x.key, 0, 1)
	}
	old := func(r fabric.Request) uint64 {
		got, err := r.Wait(t.ctx)
		t.ok(err, "a posted atomic")
		return got.Data
	}
	for _, add := range adds {
		n := old(add) - start
		t.require(n < uint64(len(adds)) && !seen[n], "an add found the word %d past its start, twice or too far", n)
		seen[n] = true
	}
	t.require(old(x.peer().PostSwap(x.key, 0, 7)) == start+uint64(len(adds)), "PostSwap found the wrong word")
	t.require(old(x.peer().PostCompareAndSwap(x.key, 0, 6, 8)) == 7, "PostCompareAndSwap found the wrong word")
	t.require(old(x.peer().PostCompareAndSwap(x.key, 0, 7, 9)) == 7, "PostCompareAndSwap swapped an unexpected word")
	binary.NativeEndian.PutUint64(x.want, 9)
	x.intact()
}

// addToEach checks that a sum finds 32-bit numbers as the accesses so far have left them.
func (x *testRegion) addToEach(offset, count int) {
	operands, old := make([]uint32, count), make([]uint32, count)
	for i := range operands {
		operands[i] = uint32(1 + i)
	}
	sum := fabric.Atomic[uint32]{Op: fabric.AtomicSum, Offset: int64(offset), Operands: operands, Old: old}
	x.t.ok(errOf(fabric.PostAtomic(x.peer(), x.key, sum).Wait(x.t.ctx)), "PostAtomic")
	for i, was := range old {
		number := x.want[offset+4*i:]
		x.t.require(was == binary.NativeEndian.Uint32(number), "number %d of an atomic was %#x", i, was)
		binary.NativeEndian.PutUint32(number, was+operands[i])
	}
}

func checkVectorAtomics(t *testCase) {
	x := t.openRegion(4 + fabric.MaxAtomic)
	for _, count := range []int{1, 3, fabric.MaxAtomic / 4} {
		x.addToEach(4, count)
	}
	for offset, want := range map[int64]error{2: fabric.ErrMisaligned, fabric.MaxAtomic: fabric.ErrAccess} {
		write := fabric.Atomic[uint32]{Op: fabric.AtomicWrite, Offset: offset, Operands: []uint32{1, 2}}
		t.is(errOf(fabric.PostAtomic(x.peer(), x.key, write).Wait(t.ctx)), want, "a bad atomic")
	}
	x.intact()
}
