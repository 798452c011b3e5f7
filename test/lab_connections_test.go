//go:build lab

package test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/lab"
)

// Host b's address on rail 0, and a well-known port there.
const (
	hostB     = "198.18.0.2"
	wellKnown = hostB + ":7000"
)

// TestOnTwoRails repeats the checks that the other tests make on loopback.
func TestOnTwoRails(t *testing.T) {
	serving := func(b lab.Host) lab.Host { return b.With(sharedKey, "WEFT_LISTEN=:7000") }
	for name, check := range map[string]func(t *testing.T, a, b lab.Host){
		"a stopped peer":      checkPauses,
		"a cancelled receive": checkCancelledReceive,
		"a cancelled send":    checkCancelledSend,
		"a flood":             checkFlood,
		"strangers": func(t *testing.T, a, b lab.Host) {
			checkStrangers(t, a.With("FI_PROVIDER=tcp"), b.With("FI_PROVIDER=tcp"), netip.MustParseAddr(hostB))
		},
		"crossing first messages": func(_ *testing.T, a, b lab.Host) {
			runShortJobs(200/raceFactor, allToAll, a, b, a, b)
		},
		"closing after a barrier": func(_ *testing.T, a, b lab.Host) {
			runShortJobs(200/raceFactor, ringThenBarrier, a, b, a, b)
		},
		"an early client": func(t *testing.T, a, b lab.Host) {
			checkEarlyClient(t, a.With(sharedKey).Start(), serving(b), wellKnown)
		},
		"a new process at an old address": func(t *testing.T, a, b lab.Host) {
			checkSuccession(t, a.With(sharedKey).Start(), serving(b), wellKnown)
		},
		"a killed peer": checkKilledPeer,
	} {
		t.Run(name, func(t *testing.T) {
			network := lab.NewNetwork(t, "1gbit", "1gbit")
			check(t, network.A, network.B)
		})
	}
}

func TestAWellKnownPortLeadsToEveryRail(t *testing.T) {
	network := equalRails(t, 2)
	r := rig{network, t, network.A.With(sharedKey).Start(), network.B.With(sharedKey, "WEFT_LISTEN=:7000").Start()}
	assert.NoError(t, r.a.ConnectAt(wellKnown, r.b))
	r.finish(r.startStriped(0, 1))
}

func TestConnectingToASilentHostFailsAfterThePeerTimeout(t *testing.T) {
	const timeout = time.Second
	network := equalRails(t, 1)
	a, b := network.A.With(peerTimeout(timeout)).Start(), network.B.Start()
	network.Drop(0, network.B)

	start := time.Now()
	err := a.Connect(b)
	assert.WithinRange(t, time.Now(), start.Add(timeout), start.Add(timeout+grace))
	assert.ErrorIs(t, err, fabric.ErrPeerLost)
	assert.ErrorContains(t, err, lab.Device(0))
	assert.Positive(t, network.Pass(0))

	assert.NoError(t, a.Connect(b))
	converse(a, b)
}
