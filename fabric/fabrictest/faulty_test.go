package fabrictest

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/providers/shm"
	"github.com/weft-fabric/weft/providers/tcp"
)

func TestFaultyKeepsTheContract(t *testing.T) {
	var contract []string
	for _, r := range contractRules {
		contract = append(contract, r.name)
	}
	for _, inner := range []provider.Provider{NewMemory(MemoryOptions{Reorder: 1, Rails: 2, Direct: true}), tcp.Provider{Interface: "lo"}, shm.Provider{}} {
		t.Run(inner.Name(), func(t *testing.T) {
			faulty := NewFaulty(inner)
			faulty.allowLossless = true
			Run(t, faulty, Only(contract...))
		})
	}
}

// onFaultyRails runs check with a connection on mem0, one of two rails.
func onFaultyRails(t *testing.T, check func(t *testCase, f *Faulty, first, second *conn)) {
	t.Helper()
	faulty := NewFaulty(NewMemory(MemoryOptions{Rails: 2}))
	failure, _, _ := newSuite(faulty, nil).try(func(t *testCase) {
		first, second := t.connection()
		check(t, faulty, first, second)
	})
	require.Empty(t, failure)
}

func TestFaultyRefusesALosslessProvider(t *testing.T) {
	failure, _, _ := newSuite(NewFaulty(NewMemory(MemoryOptions{Lossless: true})), nil).try(func(t *testCase) { t.near().openPort() })
	require.Contains(t, failure, "lossless")
}

func TestResetStrikesAtItsFrameAndRail(t *testing.T) {
	onFaultyRails(t, func(t *testCase, f *Faulty, first, second *conn) {
		a, b := first.port, second.port
		f.InjectAt(Reset, "mem0", 3)
		other := a.dial(a.rails()[1], b.rails()[1])
		otherEnd := other.awaitAccept(b)
		other.transfer(otherEnd, 8, 8, 8, 8, 8)
		first.transfer(second, 8, 8)
		second.transfer(first, 8)
		t.require(f.Fired() == 0 && f.Frames() == 8, "%d faults fired in %d frames", f.Fired(), f.Frames())

		first.sendNow(8)
		first.awaitDown(a, b)
		second.awaitDown(a, b)
		t.require(f.Fired() == 1 && len(second.arrivals()) == 2, "%d faults fired, and %d frames arrived", f.Fired(), len(second.arrivals()))
		t.require(!errors.Is(first.local().down, provider.ErrGone), "a reset was taken for the peer's end")
		other.transfer(otherEnd, 8)
		t.connect(a, b)
	})
}

func TestSilenceHoldsOneDirectionUntilMended(t *testing.T) {
	for _, fault := range []Fault{SilenceForward, SilenceBackward} {
		onFaultyRails(t, func(t *testCase, f *Faulty, silenced, other *conn) {
			if fault == SilenceBackward {
				silenced, other = other, silenced
			}
			a, b := silenced.port, other.port
			stuck := silenced.local().conn.(provider.Prober).Stuck
			f.Inject(fault, "mem0")
			t.require(!stuck(), "a Conn with nothing to send is stuck")
			silenced.fill(8)
			other.transfer(silenced, 8)
			late := b.dial(b.route(a))
			t.pollBriefly(a, b)
			t.require(len(other.arrivals()) == 0 && stuck(), "%v let %d frames through", fault, len(other.arrivals()))
			t.require(!late.local().up && late.local().down == nil && a.backlog() == 0, "a dial on a silent rail was answered")

			f.Mend("mem0")
			silenced.transfer(other, 8)
			t.require(slices.IsSorted(other.arrivals()) && !stuck(), "after the mend, %v arrived", other.arrivals())
			t.drive("the late dial", func() bool { return late.local().up }, a, b)
		})
	}
}

func TestSilenceHidesAHangUpAndARefusal(t *testing.T) {
	onFaultyRails(t, func(t *testCase, f *Faulty, first, second *conn) {
		b := second.port
		local, remote := b.route(first.port)
		f.Inject(Silence, AnyRail)
		first.port.close()
		refused := b.dial(local, remote)
		t.pollBriefly(b)
		t.require(second.local().down == nil && refused.local().down == nil, "news crossed a silent rail")
		f.Mend(AnyRail)
		second.awaitDown(b)
		t.is(refused.fails("a closed port"), provider.ErrGone, "the dial")
	})
}

func TestLinkDownTakesTheRailAway(t *testing.T) {
	onFaultyRails(t, func(t *testCase, f *Faulty, first, second *conn) {
		a, b := first.port, second.port
		local, remote := a.route(b)
		f.Inject(LinkDown, "mem0")
		first.awaitDown(a, b)
		second.awaitDown(a, b)
		rails := a.rails()
		t.require(len(rails) == 1 && rails[0].Device == "mem1" && a.local().railChanges == 1, "the rails are %+v after %d changes", rails, a.local().railChanges)
		t.is(a.dial(local, remote).local().down, errLinkDown, "a dial on the dead link")

		f.Mend("mem0")
		t.drive("RailsChanged", func() bool { return a.local().railChanges == 2 && b.local().railChanges == 2 }, a, b)
		t.require(a.rails()[0] == local, "the rail did not come back")
		t.connect(a, b)
	})
}
