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
func onFaultyRails(t *testing.T, check func(t *trial, f *Faulty, first, second *end)) {
	t.Helper()
	faulty := NewFaulty(NewMemory(MemoryOptions{Rails: 2}))
	failure, _, _ := newSuite(faulty, nil).try(func(t *trial) {
		first, second := t.connection()
		check(t, faulty, first, second)
	})
	require.Empty(t, failure)
}

func TestFaultyRefusesALosslessProvider(t *testing.T) {
	failure, _, _ := newSuite(NewFaulty(NewMemory(MemoryOptions{Lossless: true})), nil).try(func(t *trial) { t.station() })
	require.Contains(t, failure, "lossless")
}

func TestResetStrikesAtItsFrameAndRail(t *testing.T) {
	onFaultyRails(t, func(t *trial, f *Faulty, first, second *end) {
		a, b := first.station, second.station
		f.InjectAt(Reset, "mem0", 3)
		other := a.dial(a.port.Rails()[1], b.port.Rails()[1])
		t.drive("a connection on mem1", func() bool { return other.up }, a, b)
		other.transfer(b.accepted[0], 8, 8, 8, 8, 8)
		first.transfer(second, 8, 8)
		second.transfer(first, 8)
		t.require(f.Fired() == 0 && f.Frames() == 8, "%d faults fired in %d frames", f.Fired(), f.Frames())

		first.offer(8)
		first.conn.Flush()
		first.awaitDown(a, b)
		second.awaitDown(a, b)
		t.require(f.Fired() == 1 && len(second.arrivals) == 2, "%d faults fired, and %d frames arrived", f.Fired(), len(second.arrivals))
		t.require(!errors.Is(first.down, provider.ErrGone), "a reset was taken for the peer's end")
		other.transfer(b.accepted[0], 8)
		b.accepted = nil
		t.connect(a, b)
	})
}

func TestSilenceHoldsOneDirectionUntilMended(t *testing.T) {
	for _, fault := range []Fault{SilenceForward, SilenceBackward} {
		onFaultyRails(t, func(t *trial, f *Faulty, mute, heard *end) {
			if fault == SilenceBackward {
				mute, heard = heard, mute
			}
			a, b := mute.station, heard.station
			stuck := mute.conn.(provider.Prober).Stuck
			f.Inject(fault, "mem0")
			t.require(!stuck(), "a Conn with nothing to send is stuck")
			mute.fill(8)
			heard.transfer(mute, 8)
			late := b.dial(b.route(a))
			t.linger(a, b)
			t.require(len(heard.arrivals) == 0 && stuck(), "%v let %d frames through", fault, len(heard.arrivals))
			t.require(!late.up && late.down == nil && len(a.accepted) == 0, "a dial on a silent rail was answered")

			f.Mend("mem0")
			mute.transfer(heard, 8)
			t.require(slices.IsSorted(heard.arrivals) && !stuck(), "after the mend, %v arrived", heard.arrivals)
			t.drive("the late dial", func() bool { return late.up }, a, b)
		})
	}
}

func TestSilenceHidesAHangUpAndARefusal(t *testing.T) {
	onFaultyRails(t, func(t *trial, f *Faulty, first, second *end) {
		b := second.station
		local, remote := b.route(first.station)
		f.Inject(Silence, AnyRail)
		first.station.close()
		refused := b.dial(local, remote)
		t.linger(b)
		t.require(second.down == nil && refused.down == nil, "news crossed a silent rail")
		f.Mend(AnyRail)
		second.awaitDown(b)
		t.is(refused.fails("a closed port"), provider.ErrGone, "the dial")
	})
}

func TestLinkDownTakesTheRailAway(t *testing.T) {
	onFaultyRails(t, func(t *trial, f *Faulty, first, second *end) {
		a, b := first.station, second.station
		local, remote := a.route(b)
		f.Inject(LinkDown, "mem0")
		first.awaitDown(a, b)
		second.awaitDown(a, b)
		rails := a.port.Rails()
		t.require(len(rails) == 1 && rails[0].Device == "mem1" && a.railChanges == 1, "the rails are %+v after %d changes", rails, a.railChanges)
		t.is(a.dial(local, remote).down, errLinkDown, "a dial on the dead link")

		f.Mend("mem0")
		t.drive("RailsChanged", func() bool { return a.railChanges == 2 && b.railChanges == 2 }, a, b)
		t.require(a.port.Rails()[0] == local, "the rail did not come back")
		t.connect(a, b)
	})
}
