package fabrictest

import (
	"math"
	"strings"

	"github.com/weft-fabric/weft/fabric"
)

// A refused access says why, touches nothing on either side, and leaves the peer usable.
var refusalRules = []rule{
	{"refusal/key", "A zero, altered, stale or foreign key gives ErrAccess.", eachLease(large, checkBadKeys)},
	{"refusal/range", "A range out of bounds gives ErrAccess, for its whole batch.", eachLease(1<<20, checkBadRanges)},
	{"refusal/right", "Each operation needs its own right, and no other.", onPair(checkRights)},
	{"refusal/alignment", "An atomic on a word that is misaligned in memory gives ErrMisaligned.", checkAlignment},
}

func (t *testCase) explains(err error, reason, what string) {
	t.require(err != nil && strings.Contains(err.Error(), reason), "%s gave %v, want an error that says %q", what, err, reason)
}

func (t *testCase) refused(err error, reason, what string) {
	t.is(err, fabric.ErrAccess, what)
	t.explains(err, reason, what)
}

// refuses checks that the operation which needs this right is refused.
func (x *testRegion) refuses(right fabric.Access, key fabric.Key, offset int64, reason string) {
	t, peer := x.t, x.peer()
	if right == fabric.RemoteAtomic {
		t.refused(errOf(peer.FetchAdd(t.ctx, key, offset, 1)), reason, "FetchAdd")
		return
	}
	for _, size := range []int{8, large} {
		buf := payload(1, size)
		if right == fabric.RemoteRead {
			t.refused(peer.Read(t.ctx, key, offset, buf), reason, "Read")
		} else {
			t.refused(peer.Write(t.ctx, key, offset, buf), reason, "Write")
		}
		t.ok(compare(buf, 1, size), "the buffer of a refused access")
	}
}

var eachRight = []fabric.Access{fabric.RemoteRead, fabric.RemoteWrite, fabric.RemoteAtomic}

func (x *testRegion) refusesAll(key fabric.Key, offset int64, reason string) {
	for _, right := range eachRight {
		x.refuses(right, key, offset, reason)
	}
	x.intact()
}

func checkBadKeys(t *testCase, x *testRegion) {
	stale := t.register(x.user, x.owner, large, allRights)
	stale.lease()
	t.ok(stale.Close(), "Region.Close")
	successor := t.register(x.user, x.owner, large, allRights)
	foreign := t.register(x.owner, x.user, large, allRights)
	keys := []fabric.Key{{}, stale.key, foreign.key}
	for _, at := range []int{1, 8, 9, 24} { // each end of the id, and of the secret
		encoded, err := x.key.MarshalBinary()
		t.ok(err, "MarshalBinary")
		encoded[at] ^= 1
		var guess fabric.Key
		t.ok(guess.UnmarshalBinary(encoded), "UnmarshalBinary")
		keys = append(keys, guess)
	}
	for _, key := range keys {
		x.refusesAll(key, 0, "key")
	}
	for _, other := range []*testRegion{stale, successor, foreign} {
		other.intact()
	}
	x.read(0, large)
}

func checkBadRanges(t *testCase, x *testRegion) {
	size := int64(len(x.want))
	for offset, reason := range map[int64]string{
		size - 7: "range", size: "range", 1 << 32: "range", math.MaxInt64 - 7: "range", math.MaxInt64: "range",
		-8: "offset", math.MinInt64: "offset",
	} {
		x.refusesAll(x.key, offset, reason)
		good := payload(1, large)
		batch := []fabric.Segment{segment(0, good[:small]), {Offset: offset, Buf: make([]byte, 8)}, segment(small, good[small:])}
		t.waitFor(x.postReads(batch...), fabric.ErrAccess, "a read with one bad segment")
		t.waitFor(x.postWrites(batch...), fabric.ErrAccess, "a write with one bad segment")
		t.ok(compare(good, 1, large), "the good segments of a refused batch")
		x.intact()
	}
	x.read(len(x.want)-8, 8)
}

func checkRights(t *testCase, a, b *endpoint) {
	for rights := fabric.Access(1); rights <= allRights; rights++ {
		x := t.register(a, b, large, rights)
		for _, right := range eachRight {
			switch rights & right {
			case fabric.RemoteRead:
				x.lease()
			case fabric.RemoteWrite:
				x.write(0, 1, large)
			case fabric.RemoteAtomic:
				x.add(0, 1)
			default:
				x.refuses(right, x.key, 0, "not registered with")
			}
		}
		x.intact()
	}
	t.explains(errOf(t.tryRegister(a, b, registration{})), "RemoteRead", "Register with no rights")
}

func checkAlignment(t *testCase) {
	x := t.openRegion(small)
	shifted, err := t.tryRegister(x.user, x.owner, registration{Size: small, Skew: 1, Rights: allRights})
	t.ok(err, "Register")
	for key, offset := range map[fabric.Key]int64{x.key: 4, shifted.key: 0} {
		t.is(errOf(x.peer().Swap(t.ctx, key, offset, 1)), fabric.ErrMisaligned, "a misaligned Swap")
	}
	t.ok(errOf(x.peer().FetchAdd(t.ctx, shifted.key, 7, 0)), "an aligned FetchAdd at an odd offset")
	x.intact()
	shifted.intact()
}
