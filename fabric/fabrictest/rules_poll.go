package fabrictest

import (
	"runtime"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

var pollRules = []rule{
	{"poll/only-inside", "A provider calls its Host and its Sinks only from inside Poll.", checkOnlyInsidePoll},
	{"poll/bounded", "Poll does a bounded amount of work, however fast frames come.", checkPollBounded},
	{"poll/idle", "A Port with nothing to do says so, and lets the engine sleep.", checkIdle},
	{"wake/every-event", "After Arm, any new work makes the descriptor readable or calls Wake.", checkWakes},
	{"wake/work-before-arm", "Work that came before Arm is not slept through.", checkWorkBeforeArm},
	{"wake/race", "No wake-up is lost when a frame races with Arm.", checkWakeRace},
	{"prober/slow-peer", "A peer that answers but has no room is not stuck.", checkSlowPeerNotStuck},
}

// Every rule enforces this one. Here each call that might tempt a provider is
// followed by a pause in which nothing polls.
func checkOnlyInsidePoll(t *trial) {
	pause := func() {
		time.Sleep(2 * time.Millisecond)
		t.exitIfDecided()
	}
	a, b := t.stations()
	from := a.dial(a.route(b))
	pause()
	t.drive("a connection", func() bool { return from.up && len(b.accepted) > 0 }, a, b)
	to := b.accepted[0]

	from.fill(from.maxBody())
	pause()
	b.poll(true)
	pause()
	from.conn.Flush()
	a.arm()
	from.deliver(to)
	from.close()
	pause()
	to.conn.Send(new(provider.Head), nil)
	to.conn.Flush()
	b.arm()
	pause()
}

func checkPollBounded(t *trial) {
	from, to := t.connection()
	const endless = 100_000
	to.onFrame = func() {
		if from.refused {
			from.station.poll(true)
		}
		if from.sent < endless && !from.refused {
			from.offer(8)
			from.conn.Flush()
		}
	}
	to.onFrame()
	t.drive("a frame", func() bool { return len(to.arrivals) > 0 }, from.station, to.station)
	t.require(len(to.arrivals) < endless, "one Poll chased a sender for %d frames", endless)
}

// doze polls until every station is armed and nothing has roused it.
func (t *trial) doze(stations ...*station) {
	for _, s := range stations {
		s.sleepy = true
	}
	t.drive("an idle port to let the engine sleep", func() bool {
		for _, s := range stations {
			if !s.asleep {
				return false
			}
		}
		return !roused(2*time.Millisecond, stations...)
	}, stations...)
}

func checkIdle(t *trial) {
	from, to := t.connection()
	from.transfer(to, 8, from.maxBody())
	t.drive("Poll to say that it is not busy", func() bool {
		return !from.station.poll(true) && !to.station.poll(true)
	}, from.station, to.station)
	t.doze(from.station, to.station)
}

func checkWakes(t *trial) {
	a, b := t.stations()
	t.doze(a, b)
	t.label += "asleep: "
	dialled, accepted := t.connect(a, b)
	for _, pair := range [][2]*end{{dialled, accepted}, {accepted, dialled}} {
		from, to := pair[0], pair[1]
		t.doze(a, b)
		from.transfer(to, 8)

		from.fill(from.maxBody())
		a.step()
		b.step()
		t.drive("Writable after a refusal", func() bool { return !from.refused }, a, b)
		from.deliver(to)
	}
	t.doze(a, b)
	dialled.close()
	t.drive("Down", func() bool { return accepted.down != nil }, a, b)
}

func checkWorkBeforeArm(t *trial) {
	t.eachWay(func(t *trial, from, to *end) {
		t.label += "asleep: "
		t.doze(from.station, to.station)
		// The longer bursts outlast one Poll, which leaves work in the Port's own hands.
		for _, burst := range []int{1, 10, 1000} {
			to.station.poll(true)
			if !from.refused {
				from.offerAll(slices.Repeat([]int{8}, burst))
			}
			from.conn.Flush()
			to.station.arm()
			from.deliver(to)
		}
	})
}

func checkWakeRace(t *trial) {
	a, b := t.connection()
	ends, volleys := []*end{a, b}, t.repeats(1000)
	t.together(len(ends), func(i int) {
		e := ends[i]
		e.station.sleepy = true
		for volley := range volleys {
			t.drive("a frame to wake the other side", func() bool { return len(e.arrivals) >= volley+i }, e.station)
			if volley%4 == 0 {
				runtime.Gosched() // shifts the frame against the other side's Arm
			}
			e.insist(func() bool { return e.offer(8) }, e.station)
			e.conn.Flush()
		}
		t.drive("the last frame", func() bool { return len(e.arrivals) == volleys }, e.station)
	})
}

func checkSlowPeerNotStuck(t *trial) {
	from, _ := t.connection()
	prober, ok := ability[provider.Prober](from.conn)
	if !ok {
		t.skipf("the Conn is not a Prober")
	}
	t.require(!prober.Stuck(), "a Conn that has sent nothing is stuck")

	// One answer may be late, as when an acknowledgement is delayed.
	from.fill(from.maxBody())
	for calm := 0; calm < 5; {
		t.inTime("Stuck to be false, while the peer merely does not read")
		time.Sleep(5 * time.Millisecond)
		from.station.step()
		if calm++; prober.Stuck() {
			calm = 0
		}
	}
}
