package fabrictest

import (
	"runtime"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

var pollRules = []rule{
	{"poll/only-inside", "A provider calls its Host and its Sinks only from inside Poll.", checkOnlyInsidePoll},
	{"poll/bounded", "Poll does a bounded amount of work, however fast frames come.", onConn(checkPollBounded)},
	{"poll/idle", "A Port with nothing to do says so, and lets the engine sleep.", onConn(checkIdle)},
	{"wake/every-event", "After Arm, any new work makes the descriptor readable or calls Wake.", onPorts(checkWakes)},
	{"wake/work-before-arm", "Work that came before Arm is not slept through.", eachWay(checkWorkBeforeArm)},
	{"wake/race", "No wake-up is lost when a frame races with Arm.", onConn(checkWakeRace)},
	{"prober/slow-peer", "A peer that answers but has no room is not stuck.", onConn(checkSlowPeerNotStuck)},
}

// Every rule enforces this one. Here each call that might cause a callback is
// followed by a pause in which nothing polls.
func checkOnlyInsidePoll(t *testCase) {
	pause := func() {
		time.Sleep(2 * time.Millisecond)
		t.exitIfDecided()
	}
	a, b := t.openPorts()
	from := a.dial(a.route(b))
	pause()
	to := from.awaitAccept(b)

	from.fill(from.maxBody())
	pause()
	b.poll()
	pause()
	from.flush()
	a.arm()
	from.deliver(to)
	from.close()
	pause()
	to.sendNow(0)
	b.arm()
	pause()
}

// endless is more frames than one Poll may deliver.
const endless = 100_000

var (
	sendAnother = remote(func(from sinkHandle) {
		s := from.local()
		if s.refused {
			s.host.poll(true)
		}
		if s.sent < endless && !s.refused {
			s.trySend(8)
			s.conn.Flush()
		}
	})
	// askForMore has each frame that arrives bring another, before its Frame returns.
	askForMore = remote(func(to, from sinkHandle) { to.local().onFrame = func() { sendAnother(from) } })
)

func checkPollBounded(t *testCase, from, to *conn) {
	askForMore(to.sinkHandle, from.sinkHandle)
	sendAnother(from.sinkHandle)
	t.drive("a frame", func() bool { return to.state().Arrived > 0 }, from.port, to.port)
	t.require(to.state().Arrived < endless, "one Poll chased a sender for %d frames", endless)
}

// awaitIdle polls until every port is armed and nothing has woken it.
func (t *testCase) awaitIdle(ports ...*port) {
	for _, s := range ports {
		s.sleeps = true
	}
	t.drive("an idle port to let the engine sleep", func() bool {
		awake := slices.ContainsFunc(ports, func(p *port) bool { return !portAsleep(p.hostHandle) })
		return !awake && !awaitWake(2*time.Millisecond, ports...)
	}, ports...)
}

func checkIdle(t *testCase, from, to *conn) {
	from.transfer(to, 8, from.maxBody())
	t.drive("Poll to say that it is not busy", func() bool {
		return !from.port.poll() && !to.port.poll()
	}, from.port, to.port)
	t.awaitIdle(from.port, to.port)
}

func checkWakes(t *testCase, a, b *port) {
	t.awaitIdle(a, b)
	t.label += "asleep: "
	dialled, accepted := t.connect(a, b)
	for _, pair := range [][2]*conn{{dialled, accepted}, {accepted, dialled}} {
		from, to := pair[0], pair[1]
		t.awaitIdle(a, b)
		from.transfer(to, 8)

		from.fill(from.maxBody())
		a.step()
		b.step()
		from.awaitWritable(a, b)
		from.deliver(to)
	}
	t.awaitIdle(a, b)
	dialled.close()
	t.drive("Down", func() bool { return accepted.state().Down != nil }, a, b)
}

func checkWorkBeforeArm(t *testCase, from, to *conn) {
	t.label += "asleep: "
	t.awaitIdle(from.port, to.port)
	// The longer bursts outlast one Poll, which leaves work queued inside the Port.
	for _, burst := range []int{1, 10, 1000} {
		to.port.poll()
		if !from.state().Refused {
			from.trySend(slices.Repeat([]int{8}, burst)...)
		}
		from.flush()
		to.port.arm()
		from.deliver(to)
	}
}

func checkWakeRace(t *testCase, a, b *conn) {
	conns, exchanges := []*conn{a, b}, t.repeats(1000)
	t.together(len(conns), func(i int) {
		e := conns[i]
		e.port.sleeps = true
		for exchange := range exchanges {
			t.drive("a frame to wake the other side", func() bool { return e.state().Arrived >= exchange+i }, e.port)
			if exchange%4 == 0 {
				runtime.Gosched() // shifts the frame against the other side's Arm
			}
			e.send([]int{8}, e.port)
			e.flush()
		}
		t.drive("the last frame", func() bool { return e.state().Arrived == exchanges }, e.port)
	})
}

func checkSlowPeerNotStuck(t *testCase, from, _ *conn) {
	prober, ok := from.local().conn.(provider.Prober)
	if !ok {
		t.skipf("the Conn is not a Prober")
	}
	t.require(!prober.Stuck(), "a Conn that has sent nothing is stuck")

	// One answer may be late, as when an acknowledgement is delayed.
	from.fill(from.maxBody())
	for notStuck := 0; notStuck < 5; {
		t.inTime("Stuck to be false, while the peer merely does not read")
		time.Sleep(5 * time.Millisecond)
		from.port.step()
		notStuck++
		if prober.Stuck() {
			notStuck = 0
		}
	}
}
