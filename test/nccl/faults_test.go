//go:build lab && plugins

package nccl

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// With this, a call that waited for a peer would outlast the test's patience.
const neverLost = "WEFT_PEER_TIMEOUT=10m"

func TestAStreamOutlivesItsRails(t *testing.T) {
	network := lab.NewNetwork(t, "1gbit", "1gbit")
	carries := func(rail int) {
		before := network.Sent(rail, network.A)
		lab.Await(t, fmt.Sprint("rail ", rail, " carries data"), func() bool { return network.Sent(rail, network.A) > before+4*mib })
	}
	network.Drop(0, network.A, network.B) // the first in each handle, before first contact
	a, b := driver.Start(t, network.A, network.B, mixed)
	advance := func() {
		a.Advance(32 * mib) // more than was in flight
		b.Advance(32 * mib)
	}
	advance()
	assert.Positive(t, network.Pass(0))
	carries(0)

	network.Down(1, network.A)
	advance()
	assert.Contains(t, a.Logged("WARN"), "rail1")
	network.Up(1)
	carries(1)

	network.Drop(0, network.A, network.B)
	advance()
	assert.Positive(t, network.Pass(0))
	assert.Positive(t, network.Reset(1, network.A))
	advance()
	Finish(a, b)
}

func TestConnectingNeverBlocks(t *testing.T) {
	network := lab.NewNetwork(t, "max")
	network.Drop(0, network.A, network.B)
	a, b := driver.Start(t, network.A.With(neverLost), network.B.With(neverLost), oneWay)
	a.Expect("connecting") // after many calls
	b.Expect("connecting")
	lab.Await(t, "a dial goes unanswered", func() bool {
		dials, err := network.Within(network.A).Command("ss", "-Htn", "state", "syn-sent").Output()
		return err == nil && len(dials) > 0
	})
	assert.Positive(t, network.Pass(0))
	b.Advance(mib)
	Finish(a, b)
}

func TestAnUnreachableListenerFailsConnect(t *testing.T) {
	network := lab.NewNetwork(t, "max")
	network.Drop(0, network.A, network.B)
	a, _ := driver.Start(t, network.A.With("WEFT_PEER_TIMEOUT=300ms"), network.B, oneWay)
	assert.Equal(t, remoteError, a.Expect("result"))
	assert.Contains(t, a.Logged("WARN"), "connecting to b pid 1: ")
	a.Wait()
}

// eachSide runs a test with the sender as its victim, and then the receiver. The rails are slow, so that transfers are under way.
func eachSide(t *testing.T, setting string, test func(t *testing.T, network *lab.Network, victim, survivor *Rank, sentence string)) {
	for _, side := range []string{"sender", "receiver"} {
		t.Run(side, func(t *testing.T) {
			network := lab.NewNetwork(t, "200mbit", "200mbit")
			a, b := driver.Start(t, network.A.With(setting), network.B.With(setting), oneWay)
			b.Advance(2 * mib)
			if side == "sender" {
				test(t, network, a, b, "receiving from a pid 1: ")
			} else {
				test(t, network, b, a, "sending to b pid 1: ")
			}
		})
	}
}

func assertFails(t *testing.T, r *Rank, sentence string) {
	t.Helper()
	assert.Equal(t, remoteError, r.Expect("result"))
	assert.Contains(t, r.Logged("WARN"), sentence)
	r.Wait()
}

func abort(t *testing.T, r *Rank) {
	t.Helper()
	r.Tell("abort")
	assert.NotEqual(t, "0", r.Expect("aborted"), "requests in flight")
}

func TestAKilledRankIsNamed(t *testing.T) {
	eachSide(t, neverLost, func(t *testing.T, _ *lab.Network, victim, survivor *Rank, sentence string) {
		victim.Signal(syscall.SIGKILL)
		assertFails(t, survivor, sentence)
	})
}

func TestARankMayExitWhileItsProxyRuns(t *testing.T) {
	eachSide(t, neverLost, func(t *testing.T, _ *lab.Network, victim, survivor *Rank, sentence string) {
		victim.Tell("exit")
		assertFails(t, survivor, sentence)
		victim.Wait()
		assert.Empty(t, victim.Logged("result"))
	})
}

func TestRanksThatAreCutOffNameEachOther(t *testing.T) {
	network := lab.NewNetwork(t, "200mbit")
	const soon = "WEFT_PEER_TIMEOUT=3s"
	a, b := driver.Start(t, network.A.With(soon), network.B.With(soon), oneWay)
	b.Advance(mib)
	network.Drop(0, network.A, network.B)
	assertFails(t, a, "sending to b pid 1: ")
	assertFails(t, b, "receiving from a pid 1: ")
	assert.Positive(t, network.Pass(0))
}

// The victim's process and endpoint live on, and it checks last that its buffers were left alone.
func TestAnAbortFailsTheOtherEnd(t *testing.T) {
	eachSide(t, neverLost, func(t *testing.T, _ *lab.Network, victim, survivor *Rank, sentence string) {
		abort(t, victim)
		assertFails(t, survivor, sentence)
		victim.Wait()
	})
}

func TestAnAbortDoesNotWaitForTheNetwork(t *testing.T) {
	eachSide(t, neverLost, func(t *testing.T, network *lab.Network, victim, survivor *Rank, sentence string) {
		network.Drop(0, network.A, network.B)
		network.Drop(1, network.A, network.B)
		abort(t, victim)
		assert.Positive(t, network.Pass(0)+network.Pass(1))
		assertFails(t, survivor, sentence)
		victim.Wait()
	})
}

func TestAnAbortAndAnExitDoNotWaitForAStoppedRank(t *testing.T) {
	eachSide(t, neverLost, func(t *testing.T, _ *lab.Network, victim, survivor *Rank, sentence string) {
		survivor.Signal(syscall.SIGSTOP)
		abort(t, victim)
		victim.Wait()
		survivor.Signal(syscall.SIGCONT)
		assertFails(t, survivor, sentence)
	})
}
