package fabrictest

import (
	"context"
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// Promises 2 to 4, for one-sided operations that are cut short.
var interruptRules = []rule{
	{"access/region-close", "Nothing reads or writes a region after its Close returns.", onPair(checkRegionClose)},
	{"access/cancel", "A cancelled access leaves its buffer alone, and the peer usable.", eachLease(burstSize, checkCancelAccess)},
	{"access/cancel-stopped", "Cancelling an access needs no help from the owner.", eachLease(burstSize, checkCancelAccessStopped)},
	{"access/owner-closes", "The owner's Close ends every access, and frees its memory.", eachLease(burstSize, checkAccessOwnerCloses)},
	{"access/user-closes", "Close ends every pending access, and a write that succeeds has been made.", eachLease(burstSize, checkAccessUserCloses)},
	{"access/owner-crashes", "A peer's death ends every access to it.", checkOwnerCrashes},
}

// A burst is reads of the first half of a region, and writes to the second.
type burst struct {
	*testRegion
	requests []request
	buffers  [][]byte
}

const burstSize = 2 << 20

// burst posts accesses of mixed sizes, and polls a random number of times.
func (x *testRegion) burst() *burst {
	b := &burst{testRegion: x}
	// The writes do not overlap, or a direct one would race with one that the owner serves.
	const half = burstSize / 2
	data, at := payload(1, half), 0
	for _, size := range []int{half - 8 - large - 5000, 8, large, 5000} {
		in, out := make([]byte, size), data[at:at+size]
		b.requests = append(b.requests, x.postRead(0, in), x.postWrite(half+at, out))
		at += size
		b.buffers = append(b.buffers, in, out)
	}
	for range x.t.random.IntN(20) {
		b.requests[0].Done()
	}
	return b
}

// ends checks that each access succeeded or failed with one of the allowed errors, and reuses its buffer.
func (b *burst) ends(allowed ...error) (interrupted int) {
	for i, r := range b.requests {
		_, err := r.Wait(b.t.ctx)
		isAllowed := err == nil || slices.ContainsFunc(allowed, func(want error) bool { return errors.Is(err, want) })
		b.t.require(isAllowed, "an access gave %v, want success or one of %q", err, allowed)
		if isRead := i%2 == 0; err != nil {
			interrupted++
		} else if isRead {
			b.matches(0, b.buffers[i])
		}
		scribble(b.buffers[i])
	}
	return interrupted
}

func (b *burst) cancel() (interrupted int) {
	for _, r := range b.requests {
		r.Cancel()
	}
	return b.ends(context.Canceled)
}

func (b *burst) requireUntouched() {
	for _, buf := range b.buffers {
		b.t.require(scribbled(buf), "a buffer was written after its access had ended")
	}
}

func checkRegionClose(t *testCase, a, b *endpoint) {
	for round, interrupted := 0, 0; round < 8 || interrupted == 0; round++ {
		t.inTime("Close to interrupt an access")
		x := t.register(a, b, burstSize, allRights)
		if round&1 != 0 {
			x.lease()
		}
		if round&2 != 0 {
			x.leaseWriting()
		}
		accesses := x.burst()
		t.ok(x.Close(), "Region.Close")
		fillRegion(x.region, scribbleID)
		t.is(x.peer().Read(t.ctx, x.key, 0, make([]byte, large)), fabric.ErrAccess, "a read after Close")
		interrupted += accesses.ends(fabric.ErrAccess)
		scribble(x.want)
		x.refusesAll(x.key, 0, "key")
		accesses.requireUntouched()
		t.ok(x.Close(), "a second Region.Close")
	}
}

func checkCancelAccess(t *testCase, x *testRegion) {
	t.is(errOf(x.peer().FetchAdd(t.ended(), x.key, 0, 1)), context.Canceled, "a FetchAdd that came too late")
	t.is(x.peer().Write(t.ended(), x.key, 0, payload(1, small)), context.Canceled, "a Write that came too late")
	for id, interrupted := 0, 0; id < 6 || interrupted == 0; id++ {
		t.inTime("Cancel to interrupt an access")
		accesses := x.burst()
		interrupted += accesses.cancel()
		// No cancelled write may land on top of a later one.
		x.write(burstSize/2, id+2, burstSize/2)
		x.intact()
		accesses.requireUntouched()
	}
}

func checkCancelAccessStopped(t *testCase, x *testRegion) {
	var accesses *burst
	x.owner.whileStopped(func() {
		accesses = x.burst()
		t.require(accesses.cancel() > 0 || x.writesDirectly, "every write completed while the owner was stopped")
	})
	x.settle()
	// A cancelled write may have been made, but never from its reused buffer.
	const half = burstSize / 2
	t.require(isMixOf(x.memory()[half:], noiseFor(exposedID, burstSize)[half:], noiseFor(1, half)), "a buffer was read after its write had ended")
	x.settle()
	x.write(burstSize/2, 2, burstSize/2)
	x.intact()
	accesses.requireUntouched()
}

func checkAccessOwnerCloses(t *testCase, x *testRegion) {
	accesses := x.burst()
	t.ok(x.owner.Close(), "Close")
	fillRegion(x.region, scribbleID)
	accesses.ends(fabric.ErrPeerClosed, fabric.ErrAccess)
	x.user.peer.awaitEnd("the peer to end")
	t.is(x.peer().Read(t.ctx, x.key, 0, make([]byte, 8)), fabric.ErrPeerClosed, "a read of a closed peer")
	t.require(scribbled(x.memory()), "the region was written after Close")
	accesses.requireUntouched()
}

func checkAccessUserCloses(t *testCase, x *testRegion) {
	accesses := x.burst()
	t.ok(x.user.Close(), "Close")
	accesses.ends(fabric.ErrClosed)
	x.owner.peer.awaitEnd("the peer to end")
	t.ok(x.Close(), "Region.Close")
	t.ok(compare(x.memory()[burstSize/2:], 1, burstSize/2), "what was written before Close")
	accesses.requireUntouched()
}

func checkOwnerCrashes(t *testCase) {
	faulty := NewFaulty(t.provider)
	faulty.allowLossless = true
	x := t.openRegion(burstSize, over(faulty), lossTimeout)
	var accesses *burst
	x.owner.whileStopped(func() {
		accesses = x.burst()
		faulty.crash(1)
	})
	_ = x.owner.Close() // only stops the listener, since no goodbye gets out
	t.require(accesses.ends(fabric.ErrPeerLost) > 0, "the crash interrupted nothing")
	t.is(errOf(x.peer().FetchAdd(t.ctx, x.key, 0, 1)), fabric.ErrPeerLost, "an atomic on a dead peer")
	accesses.requireUntouched()
}
