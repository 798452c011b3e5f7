//go:build lab

package test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// wellKnown is a port at host b's address on rail 0.
const wellKnown = "198.18.0.2:7000"

// TestOnTwoRails repeats the checks that the other tests make on loopback.
func TestOnTwoRails(t *testing.T) {
	t.Parallel()
	atThePort := func(check func(*testing.T, meeting)) func(t *testing.T, a, b lab.Host) {
		return func(t *testing.T, a, b lab.Host) {
			check(t, meeting{a.With(sharedKey), b.With(sharedKey, "WEFT_LISTEN=:7000"), wellKnown, "tcp"})
		}
	}
	for name, check := range map[string]func(t *testing.T, a, b lab.Host){
		"a stopped peer":                  checkPauses,
		"a killed peer":                   checkKilledPeer,
		"a cancelled receive":             checkCancelledReceive,
		"a cancelled send":                checkCancelledSend,
		"cancelling races":                checkCancelRaces,
		"a flood":                         checkFlood,
		"an unmatched message":            checkOvertaking,
		"empty messages":                  checkEmptyMessages,
		"crossing first messages":         checkCrossings,
		"closing after a barrier":         checkHastyCloses,
		"an early client":                 atThePort(checkEarlyClient),
		"a new process at an old address": atThePort(checkSuccession),
		"a killed job":                    atThePort(checkRestarts),
		"strangers": func(t *testing.T, a, b lab.Host) {
			checkStrangers(t, a, b, netip.MustParseAddr("198.18.0.2"), netip.MustParseAddr("198.18.1.2"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			network := lab.NewNetwork(t, "1gbit", "1gbit")
			check(t, network.A.With("FI_PROVIDER=tcp"), network.B.With("FI_PROVIDER=tcp"))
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
