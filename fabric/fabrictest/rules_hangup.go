package fabrictest

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

var hangUpRules = []rule{
	{"conn/down", "When one side closes a Conn, the other gets Down, and nothing after it.", eachWay(checkDown)},
	{"conn/down-when-full", "Down follows a refusal if Writable cannot.", eachWay(checkDownWhenFull)},
	{"conn/not-gone", "A Conn that a living endpoint closes is no evidence that the endpoint has ended.", eachWay(checkNotGone)},
	{"conn/silent-after-close", "No event reaches the Sink of a closed Conn, and other Conns carry on.", eachWay(checkSilentAfterClose)},
	{"lossless/close", "A lossless Conn delivers all that Send took, even if the sender closes next.", checkLosslessClose},
	{"port/close-frees", "Closing a Port frees every goroutine, descriptor and mapping.", checkPortFrees},
	{"port/close-on-exec", "No descriptor is inherited by a child process.", checkCloseOnExec},
}

func (e *conn) awaitDown(ports ...*port) {
	e.t.drive("Down after the other side closed", func() bool { return e.state().Down != nil }, ports...)
}

func checkDown(t *testCase, from, to *conn) {
	from.transfer(to, 8)
	from.sendNow(8) // may be lost, but must not come after Down
	from.close()
	to.sendNow(8) // the other side cannot know yet
	to.awaitDown(from.port, to.port)
	t.pollBriefly(from.port, to.port)
}

func checkDownWhenFull(_ *testCase, from, to *conn) {
	from.fill(from.maxBody())
	to.close()
	from.awaitDown(from.port, to.port)
}

func checkNotGone(t *testCase, from, to *conn) {
	if from.port.traits.Lossless {
		t.skipf("a lossless connection ends only with its peer")
	}
	from.close()
	to.awaitDown(from.port, to.port)
	t.require(!errors.Is(to.state().Down, provider.ErrGone), "Down wraps ErrGone: %v", to.state().Down)
}

func checkSilentAfterClose(t *testCase, from, to *conn) {
	otherFrom, otherTo := t.connect(from.port, to.port)
	// Leaves the closed Conn with frames to deliver and a Writable to give.
	to.fill(to.maxBody())
	from.sendNow(8)
	from.port.poll()
	to.close()
	t.pollBriefly(from.port, to.port)
	otherFrom.transfer(otherTo, 8)
	otherTo.transfer(otherFrom, 8)
}

func checkLosslessClose(t *testCase) {
	for _, size := range []int{8, 4000} {
		eachWay(func(t *testCase, from, to *conn) {
			from.port.mustBeLossless()
			from.fill(size)
			from.port.close()
			to.awaitDown(to.port)
			t.require(to.state().Arrived == from.state().Sent, "Down came after %d of %d frames", to.state().Arrived, from.state().Sent)
			t.require(slices.IsSorted(to.arrivals()), "the last frames arrived out of order")
		})(t)
	}
}

// exercisePorts leaves connections in every state for the cleanups to close.
func exercisePorts(t *testCase) {
	a, b := t.openPorts()
	busy, accepted := t.connect(a, b)
	busy.transfer(accepted, 8, busy.maxBody())

	closed, down := t.connect(b, a)
	closed.close()
	down.awaitDown(a, b)

	gone := t.far().openPort()
	local, remote := a.route(gone)
	gone.close()
	_ = a.dial(local, remote).fails("a closed port") // any error will do

	busy.fill(busy.maxBody())
	a.dial(a.route(b)) // seen by the other port, though perhaps not yet accepted
	a.step()
	b.poll()
	a.dial(a.route(b)) // never seen
}

func checkPortFrees(t *testCase) { t.requireNoLeaks(exercisePorts) }

func checkCloseOnExec(t *testCase) {
	before := t.inEach(listInheritable)
	exercisePorts(t)
	added := t.inEach(listInheritable).since(before)
	t.require(added == "", "%s would be inherited", added)
}
