//go:build lab

package test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestARailThatDropsLargePacketsLosesThePeerAndSaysWhy(t *testing.T) {
	const timeout = 3 * time.Second
	for name, order := range map[string]memoryOrder{
		"a large message": {Size: mib, Op: "send"}, "a small one": {Size: 8 * kib, Op: "send"}, "a read": {Size: mib, Op: "read"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			network := railsOf(t, lab.Switched)
			network.SetSwitchMTU(0, 1500)
			r := newRig(t, network, peerTimeout(timeout))
			order.Token, order.Key = r.b.Token, registerFlawed.Run(r.b, memoryOrder{Size: mib})
			start := time.Now()
			receiving := useFlawed.Start(r.b, memoryOrder{Token: r.a.Token, Size: order.Size, Op: "receive"})
			err := useFlawed.Start(r.a, order).Err()
			if order.Size < 64*kib {
				require.NoError(t, err)
				err = awaitLastTag.Start(r.a, r.b.Token).Err()
			}
			for _, err := range []error{err, receiving.Err()} {
				assert.ErrorIs(t, err, fabric.ErrPeerLost)
				assert.ErrorContains(t, err, "small frames pass and large ones do not")
			}
			assert.Greater(t, time.Since(start), timeout)
			assert.Less(t, time.Since(start), timeout+2*time.Second+grace)
		})
	}
}

func TestARailThatDropsLargePacketsHarmsNothingBesideAGoodOne(t *testing.T) {
	network := railsOf(t, lab.Switched, lab.Direct)
	network.SetSwitchMTU(0, 1500)
	r := newRig(t, network, peerTimeout(time.Second))
	streams := startDuplex(r.a, r.b, mixed)
	for start := time.Now(); time.Since(start) < 3*time.Second; {
		streams.advance(mib)
	}
	streams.finish()
	assert.NotEmpty(t, r.a.Logged("path suspect", lab.Device(0)))
}

func TestAPeerOnAnotherHostThatIsStoppedAtFirstContactIsNotLost(t *testing.T) {
	network := equalRails(t, 2)
	checkFirstContact(t, network.A, network.B)
}
