package fabrictest

import (
	"encoding/binary"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// One-sided operations that succeed. In none does the owner make a call to help.
var accessRules = []rule{
	{"access/sizes", "Reads and writes of any length, blocking or posted, move exactly their bytes.", checkAccessSizes},
	{"access/scattered", "One batch may have thousands of segments, of any sizes and in any order.", checkScattered},
	{"access/largest-batch", "A batch may have MaxSegments segments, and no more.", checkLargestBatch},
	{"access/fresh", "A repeated read sees what has changed since the last.", checkFresh},
	{"access/write-then-message", "A completed write is visible before any later message.", checkWriteThenMessage},
	{"access/many-pending", "Any number of accesses may be pending.", checkManyPending},
	{"access/atomics", "Each atomic returns the old word, and leaves the right one.", checkAtomics},
	{"access/contention", "Atomics from many peers and goroutines each apply once.", checkContention},
	{"access/self", "An endpoint can access its own regions.", checkSelfAccess},
	{"access/no-allocation", "Once warm, an access allocates nothing.", checkAccessAllocation},
	{"rails/access-striping", "Large reads and writes use every rail.", checkAccessStriping},
}

// accessSizes straddle each size at which an access changes protocol.
var accessSizes = []int{0, 1, 8, 33, 4031, 4032, 4033, 4097, 64 << 10, 64<<10 + 1, large, 1<<20 + 3}

func (x *testRegion) accessEverySize() {
	t := x.t
	for id, size := range accessSizes {
		x.read(id, size)
		x.write(len(x.want)-size, id, size)
		status := t.wait(x.postWrite(id, payload(id+100, size)), "a posted write")
		t.require(status.Len == size && status.From == x.user.peer, "a write of %d bytes gave %+v", size, status)
		got := make([]byte, size)
		status = t.wait(x.postRead(len(x.want)-size, got), "a posted read")
		t.require(status.Len == size && status.From == x.user.peer, "a read of %d bytes gave %+v", size, status)
		x.matches(len(x.want)-size, got)
	}
	t.wait(x.postReads(), "a read of no segments")
	t.wait(x.postWrites(), "a write of no segments")
	x.intact()
}

func checkAccessSizes(t *testCase) {
	x := t.openRegion(2 << 20)
	x.accessEverySize()
	for _, size := range accessSizes {
		t.register(x.user, x.owner, size, fabric.RemoteRead).read(0, size) // never read before
	}
}

// roundTripBatch writes the segments, which must not overlap, and reads them back.
func (x *testRegion) roundTripBatch(segments []fabric.Segment) {
	for _, s := range segments {
		copy(x.want[s.Offset:], s.Buf)
	}
	x.t.wait(x.postWrites(segments...), "a batch of writes")
	for range 2 { // the second may be direct
		x.intact()
		for _, s := range segments {
			clear(s.Buf)
		}
		list := slices.Clone(segments)
		read := x.postReads(list...)
		clear(list) // the request does not own it
		x.t.wait(read, "a batch of reads")
		for _, s := range segments {
			x.matches(int(s.Offset), s.Buf)
		}
	}
}

func checkScattered(t *testCase) {
	var segments []fabric.Segment
	end := 0
	for id := range 3000 {
		size := t.random.IntN(300)
		if id%100 == 0 {
			size = t.random.IntN(150 << 10)
		}
		segments = append(segments, segment(end, payload(id, size)))
		end += size + t.random.IntN(3)
	}
	t.random.Shuffle(len(segments), func(i, j int) { segments[i], segments[j] = segments[j], segments[i] })
	t.openRegion(end).roundTripBatch(segments)
}

// checkLargestBatch leaves most segments empty, since each byte is a copy of its own on RDMA.
func checkLargestBatch(t *testCase) {
	const stride = 16
	segments, data := make([]fabric.Segment, fabric.MaxSegments+1), payload(1, fabric.MaxSegments/stride+1)
	for i := range data {
		segments[stride*i] = segment(2*i, data[i:i+1])
	}
	x := t.openRegion(2 * len(data))
	for _, r := range []request{x.postReads(segments...), x.postWrites(segments...)} {
		t.explains(errOf(r.Wait(t.ctx)), "split it", "a batch over the limit")
	}
	segments = segments[1:]
	if t.slow {
		segments = segments[:len(segments)/7]
	}
	last := &segments[len(segments)-1]
	last.Offset += int64(len(x.want)) + 1
	for _, r := range []request{x.postReads(segments...), x.postWrites(segments...)} {
		t.waitFor(r, fabric.ErrAccess, "a batch whose last segment is out of range")
	}
	last.Offset -= int64(len(x.want)) + 1
	t.ok(compare(data, 1, len(data)), "the buffers of a refused batch")
	x.intact()
	x.roundTripBatch(segments)
}

func checkFresh(t *testCase) {
	x := t.openRegion(large)
	for id := range 4 {
		x.read(0, large)
		x.read(8, 8)
		x.settle()
		fillRegion(x.region, id)
		copy(x.want, noiseFor(id, large))
		x.settle()
		x.read(8, 8)
		x.write(16, id+10, small)
	}
}

func checkWriteThenMessage(t *testCase) {
	x := t.openRegion(2 << 20)
	t.together(2, func(side int) {
		for id, size := range accessSizes {
			if side == 0 {
				x.write(0, id, size)
				x.user.send(1, id, 0)
				x.user.recv(2, id, 0)
			} else {
				x.owner.recv(1, id, 0)
				t.ok(compare(x.memory()[:size], id, size), "the region, once the message after a write has come")
				x.owner.send(2, id, 0)
			}
		}
	})
}

func checkManyPending(t *testCase) {
	const slots, slot = 700, 5000
	x := t.openRegion(slots * slot)
	var requests []request
	reads := map[int][]byte{}
	x.owner.whileStopped(func() {
		for i := range slots {
			size := []int{8, slot}[t.random.IntN(2)]
			if i%2 == 0 {
				requests = append(requests, x.postWrite(i*slot, payload(i, size)))
			} else {
				reads[i*slot] = make([]byte, size)
				requests = append(requests, x.postRead(i*slot, reads[i*slot]))
			}
		}
	})
	for _, r := range requests {
		t.wait(r, "one of many accesses")
	}
	for offset, got := range reads {
		x.matches(offset, got)
	}
	x.intact()
}

func checkAtomics(t *testCase) {
	x := t.openRegion(small)
	const at = small - 8
	peer, word := x.peer(), binary.NativeEndian.Uint64(x.want[at:])
	leaves := func(next uint64) func(uint64, error) {
		return func(old uint64, err error) {
			t.ok(err, "an atomic")
			t.require(old == word, "an atomic found %#x, want %#x", old, word)
			word = next
			binary.NativeEndian.PutUint64(x.want[at:], next)
			x.intact()
		}
	}
	leaves(1<<64 - 1)(peer.Swap(t.ctx, x.key, at, 1<<64-1))
	leaves(2)(peer.FetchAdd(t.ctx, x.key, at, 3))
	leaves(2)(peer.CompareAndSwap(t.ctx, x.key, at, 1, 9))
	leaves(9)(peer.CompareAndSwap(t.ctx, x.key, at, 2, 9))
}

// Several goroutines update three words. Each word must pass through every number up
// to the total exactly once.
const (
	addedWord = iota
	swappedWord
	comparedWord
	contendedWords

	contenders, contendedRounds = 6, 40
)

// contend returns the old values that one goroutine finds in each word.
var contend = remote(func(p peer, key fabric.Key, contender int) (seen [contendedWords][]uint64) {
	t, peer := p.t, p.local()
	must := func(old uint64, err error) uint64 {
		t.ok(err, "a contended atomic")
		return old
	}
	guess := uint64(0)
	for round := range contendedRounds {
		ours := uint64(contender*contendedRounds + round + 1)
		seen[addedWord] = append(seen[addedWord], must(peer.FetchAdd(t.ctx, key, 8*addedWord, 1)))
		seen[swappedWord] = append(seen[swappedWord], must(peer.Swap(t.ctx, key, 8*swappedWord, ours)))
		for won := false; !won; {
			old := must(peer.CompareAndSwap(t.ctx, key, 8*comparedWord, guess, guess+1))
			won, guess = old == guess, old
		}
		seen[comparedWord] = append(seen[comparedWord], guess)
	}
	return seen
})

func checkContention(t *testCase) {
	owner := t.open()
	region, err := owner.local().Register(make([]byte, small), fabric.RemoteAtomic)
	t.ok(err, "Register")
	users := []*endpoint{owner.lazyPeer(owner), t.open().lazyPeer(owner), t.openFar().lazyPeer(owner)}
	var seen [contenders][contendedWords][]uint64
	t.together(contenders, func(i int) { seen[i] = contend(users[i%len(users)].peer, region.Key(), i) })
	for word := range contendedWords {
		last, err := users[1].peer.local().FetchAdd(t.ctx, region.Key(), 8*int64(word), 0)
		t.ok(err, "FetchAdd")
		values := []uint64{last}
		for _, found := range seen {
			values = append(values, found[word]...)
		}
		slices.Sort(values)
		for i, value := range values {
			t.require(value == uint64(i), "word %d held %d in place of %d", word, value, i)
		}
	}
}

func checkSelfAccess(t *testCase) {
	a := t.open()
	a = a.lazyPeer(a)
	x := t.register(a, a, 2<<20, allRights)
	x.add(8, 5)
	x.accessEverySize()
	x.roundTripBatch([]fabric.Segment{segment(large, payload(1, large)), segment(3, payload(2, small))})
	t.ok(x.Close(), "Region.Close")
	x.refusesAll(x.key, 0, "key")
}

func checkAccessStriping(t *testCase) {
	t.needRails(2)
	const size = 2 << 20
	x := t.openRegion(size)
	for _, device := range t.busyRails(x.user) {
		for start := x.user.pathOn(device).BytesSent; x.user.pathOn(device).BytesSent < start+64<<10; {
			t.inTime(device + " to carry a write")
			x.write(0, 1, size)
		}
		for start := x.user.pathOn(device).BytesReceived; x.user.pathOn(device).BytesReceived < start+64<<10; {
			t.inTime(device + " to carry a read")
			x.read(0, size)
		}
	}
	x.intact()
}
