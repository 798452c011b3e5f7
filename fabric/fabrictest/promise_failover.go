package fabrictest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

var failoverRules = []rule{
	{"rails/striping", "Large messages use every rail.", checkStriping},
	{"failover/reset", "A reset at any frame loses nothing, even on the only rail.", sweeping(1, Reset)},
	{"failover/link-down", "A link that goes down at any frame loses nothing, given another rail.", sweeping(2, LinkDown)},
	{"failover/silence", "A rail that falls silent at any frame, either way or both, loses nothing, given another.", sweeping(2, SilenceForward, SilenceBackward, Silence)},
	{"failover/storm", "A stream outlives one reset after another.", checkRepeatedResets},
	{"failover/outage", "When every rail fails and is mended in time, the conversation resumes.", checkOutage},
	{"failover/readmission", "A failed path shows in Paths, and carries traffic again once it is mended.", checkReadmission},
	{"failover/all-silent", "With every rail silent, each operation fails after the peer timeout, naming each path.", checkAllSilent},
}

// needRails skips the rule unless the provider has faults to survive, and that
// many devices to spread one peer's traffic over. It returns how many there are.
func (t *testCase) needRails(n int) (count int) {
	t.subtest("", func(t *testCase) {
		near, far := t.openPorts()
		if near.traits.Lossless {
			t.skipf("the provider is Lossless")
		}
		count = min(near.networkDevices(), far.networkDevices())
		if n > 1 && count < n {
			t.skipf("it takes %d network devices between the two ends", n)
		}
	})
	return count
}

// networkDevices counts those that would carry traffic to the other process.
func (p *port) networkDevices() int {
	devices := map[string]bool{}
	for _, rail := range p.rails() {
		if rail.Scope == provider.Network {
			devices[rail.Device] = true
		} else if !p.t.twoHosts {
			return 0 // peers on one host would take this rail alone
		}
	}
	return len(devices)
}

// sweeping fires each fault at frame 0 of an exchange, then at frame 1 of another,
// and so on until an exchange ends before its fault is due, or every frame
// of an undisturbed exchange must have been covered.
func sweeping(rails int, faults ...Fault) func(*testCase) {
	return func(t *testCase) {
		t.needRails(rails)
		t.together(len(faults), func(i int) {
			// A run spends most of its time waiting for a timer, so many go at once.
			workers, first, stride := 12, 0, 1
			if t.slow {
				workers, first, stride = max(2, 4/len(faults)), int(t.seed%3)+3*i, 3*len(faults)
			}
			t.sweep(faults[i], workers, first, stride)
		})
	}
}

func (t *testCase) sweep(fault Fault, workers, first, stride int) {
	// On a busy host, probes make an exchange longer the longer it takes, with no end.
	last := 4*leastFrames + 4*(64<<10)/t.traits().MaxBody
	var next atomic.Int64
	t.together(workers, func(int) {
		for fired := true; fired; {
			frame := first + stride*int(next.Add(1)-1)
			if frame > last {
				return
			}
			t.subtest(fmt.Sprintf("%v at frame %d", fault, frame), func(t *testCase) {
				faulty := NewFaulty(t.provider)
				faulty.InjectAt(fault, AnyRail, frame)
				t.exchangeOfEveryKind(faulty)
				fired = faulty.Fired() == 1
				t.require(fired || frame >= leastFrames, "the fault never fired, in %d frames", faulty.Frames())
			})
		}
	})
}

// leastFrames is how many frames exchangeOfEveryKind is sure to take: one for each
// message and each answer that it waits for.
const leastFrames = 28

// exchangeOfEveryKind uses every kind of frame, from a first send to a close.
func (t *testCase) exchangeOfEveryKind(faulty *Faulty) {
	a, b := t.open(over(faulty)), t.openFar(over(faulty))
	a = a.lazyPeer(b)
	x := t.register(a, b, 80<<10, allRights)
	sizes := []int{small, 0, 8, a.eagerLimit(), 64<<10 + 1, small}
	t.together(2, func(side int) {
		if side == 0 {
			for id, size := range sizes {
				a.send(1, id, size)
			}
			t.wait(a.PostSendSync(a.peer, 1, payload(len(sizes), small)), "a synchronous send")
			t.wait(postParts(a.peer, fabric.Envelope{Tag: 3, Data: 4}, payload(1, 64<<10+1), []int{24}), "a send of parts")
			a.recv(2, 0, small)
			x.accessOfEveryKind()
			t.wait(x.postNotifying(fabric.Envelope{Tag: 4}, segment(24, payload(4, 5000))), "a write that notifies")
			a.flush()
			a.send(1, len(sizes)+1, small)
			a.requireNoMessage()
			t.ok(a.Close(), "Close")
			return
		}
		var err error
		b.peer, err = b.Accept(t.ctx)
		t.ok(err, "Accept")
		for id, size := range sizes {
			b.recv(1, id, size)
		}
		b.recv(1, len(sizes), small)
		parts := b.expect(3, 64<<10+1)
		t.require(t.wait(parts.request, "receiving parts").Data == 4, "a message lost its data")
		t.ok(compare(parts.buf[:64<<10+1], 1, 64<<10+1), "a message of parts")
		b.send(2, 0, small)
		b.recv(1, len(sizes)+1, small)
		b.recv(4, 0, 0)
		b.requireNoMessage()
		t.waitFor(b.expect(1, large).request, fabric.ErrPeerClosed, "a receive after the last message")
	})
	t.ok(b.Close(), "the second Close")
	t.require(bytes.Equal(x.memory(), x.want), "the region does not show each write and atomic exactly once")
}

func (x *testRegion) accessOfEveryKind() {
	x.add(0, 1)
	x.write(8, 1, 64<<10+1)
	x.write(12, 3, 5000)  // which may be direct
	x.write(16, 2, small) // which a late copy of the last would overwrite
	x.read(0, 64<<10+1)
	x.add(0, 2)
	x.addToEach(8, 3)
	x.read(0, small)
}

// pathOn adds up the paths that leave by a device. The state is the best one's.
func (p *endpoint) pathOn(device string) (sum fabric.PathInfo) {
	for _, path := range slices.Backward(p.peer.Paths()) {
		if path.Device == device {
			path.BytesSent += sum.BytesSent
			path.BytesReceived += sum.BytesReceived
			path.Failovers += sum.Failovers
			if sum.State == fabric.PathActive {
				path.State = sum.State // the device may have paired anew, beside a dead path
			}
			sum = path
		}
	}
	return sum
}

// untilCarried sends large messages until the device has carried a fair part of one.
func (t *testCase) untilCarried(a, b *endpoint, device string) {
	start := a.pathOn(device).BytesSent
	for id := 0; a.pathOn(device).BytesSent < start+64<<10; id++ {
		t.inTime(device + " to carry traffic")
		t.deliver(a, b, id, 2<<20)
	}
}

// busyRails returns the devices of the active paths, of which it awaits two.
func (t *testCase) busyRails(a *endpoint) (devices []string) {
	t.eventually("a second active path", func() bool {
		devices = nil
		for _, path := range a.peer.Paths() {
			if path.State == fabric.PathActive && !slices.Contains(devices, path.Device) {
				devices = append(devices, path.Device)
			}
		}
		return len(devices) > 1
	})
	return devices
}

func checkStriping(t *testCase) {
	t.needRails(2)
	a, b := t.pair()
	for _, device := range t.busyRails(a) {
		t.untilCarried(a, b, device)
	}
}

func checkRepeatedResets(t *testCase) {
	t.needRails(1)
	faulty := NewFaulty(t.provider)
	a, b := t.pair(over(faulty))
	const resets, messages = 8, 400 // each message is at least one frame
	for range resets {
		faulty.InjectAt(Reset, AnyRail, faulty.Frames()+t.random.IntN(messages))
	}
	endpoints, sizes := []*endpoint{a, b}, t.mixedSizes(messages/2, 1<<20)
	t.together(2, func(i int) { t.stream(endpoints[i], endpoints[1-i], 1, sizes) })
	t.roundTrip(a, b)
	t.require(faulty.Fired() == resets, "%d of %d faults fired", faulty.Fired(), resets)
	a.requireNoMessage()
	b.requireNoMessage()
}

func checkOutage(t *testCase) {
	t.needRails(1)
	faults := []Fault{LinkDown, Silence, SilenceForward, SilenceBackward}
	t.together(len(faults), func(i int) {
		t.subtest(faults[i].String(), func(t *testCase) {
			faulty := NewFaulty(t.provider)
			a, b := t.pair(over(faulty))
			faulty.Inject(faults[i], AnyRail)
			sizes := t.mixedSizes(100, large)
			streamed := t.spawn(func() { t.stream(a, b, 1, append(sizes, large)) })
			// Long enough for every path to be suspected.
			select {
			case <-streamed:
				t.failf("a stream got through with no rail")
			case <-time.After(200 * time.Millisecond):
			}
			faulty.Mend(AnyRail)
			t.await("the stream to resume", streamed)
			t.requireAllReceived(a, b)
		})
	})
}

func checkReadmission(t *testCase) {
	t.needRails(2)
	faults := []Fault{LinkDown, Silence}
	t.together(len(faults), func(i int) {
		t.subtest(faults[i].String(), func(t *testCase) {
			faulty := NewFaulty(t.provider)
			a, b := t.pair(over(faulty))
			device := t.busyRails(a)[0]
			faulty.Inject(faults[i], device)
			for id := 0; a.pathOn(device).State == fabric.PathActive; id++ {
				t.inTime("the failure to show in Paths")
				t.deliver(a, b, id, 1<<20)
			}
			t.require(a.pathOn(device).Failovers > 0, "the failure was not counted: %+v", a.peer.Paths())
			t.deliver(a, b, 0, 1<<20)
			faulty.Mend(device)
			t.eventually("the mended path to be active", func() bool { return a.pathOn(device).State == fabric.PathActive })
			t.untilCarried(a, b, device)
		})
	})
}

func checkAllSilent(t *testCase) {
	several := t.needRails(1) > 1
	const timeout = 500 * time.Millisecond
	faulty := NewFaulty(t.provider)
	a, b := t.pair(over(faulty), peerTimeout(timeout))
	if several {
		t.busyRails(a)
	}
	paths := a.peer.Paths()

	start := time.Now()
	t.roundTrip(a, b)
	faulty.Inject(Silence, AnyRail)
	pending := []request{a.expect(1, small).request, a.post(1, 1, large), a.PostSendSync(a.peer, 1, nil)}
	a.send(1, 2, small)
	t.is(a.peer.Flush(t.ctx), fabric.ErrPeerLost, "Flush")
	t.require(time.Since(start) >= timeout, "the peer was lost after only %v", time.Since(start))
	for _, r := range pending {
		_, err := r.Wait(t.ctx)
		t.is(err, fabric.ErrPeerLost, "a pending operation")
		for _, path := range paths {
			name := path.Device
			if a.rails[0].Scope == provider.Node {
				name = path.Provider // which has no devices to tell apart
			}
			t.require(strings.Contains(err.Error(), name), "the error does not name %s: %v", name, err)
		}
		t.waitFor(r, fabric.ErrStale, "a second Wait")
	}
	// This side has only ever waited, and must find out by itself.
	t.waitFor(b.expect(1, small).request, fabric.ErrPeerLost, "a receive on the side that sent nothing")
}
