//go:build efa

package efa

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const regionSize = 2 * mib

// An access says where to write and read back.
type access struct {
	Token  string
	Key    []byte
	Rounds int // or zero, until cancelled

	OnlyRead bool // what the same round wrote before
}

var offerRegion = lab.NewRole("offer a region", func(_ context.Context, r *lab.Rank, _ lab.None) (access, error) {
	region, err := r.Endpoint().Register(make([]byte, regionSize), fabric.RemoteRead|fabric.RemoteWrite)
	if err != nil {
		return access{}, err
	}
	key, err := region.Key().MarshalBinary()
	return access{Token: r.Endpoint().Addr().Token(), Key: key}, err
})

// rewrite writes over the same bytes again and again, so a late write shows.
var rewrite = lab.NewTask("rewrite", func(until context.Context, r *lab.Rank, in access) error {
	var key fabric.Key
	if err := key.UnmarshalBinary(in.Key); err != nil {
		return err
	}
	ctx, peer, noise := context.WithoutCancel(until), r.Peer(in.Token), rand.NewChaCha8([32]byte{})
	sizes := []int{regionSize - 1, 5000, 300_001, 8, 64 * kib}
	want, got := make([]byte, regionSize), make([]byte, regionSize)
	for round := 0; until.Err() == nil && (in.Rounds == 0 || round < in.Rounds); round++ {
		size := sizes[round%len(sizes)]
		_, _ = noise.Read(want[:size]) // it never fails
		if !in.OnlyRead {
			if err := peer.Write(ctx, key, 1, want[:size]); err != nil {
				return err
			}
		}
		if err := peer.Read(ctx, key, 1, got[:size]); err != nil {
			return err
		}
		if !bytes.Equal(got[:size], want[:size]) {
			return fmt.Errorf("round %d read other than the %d bytes that it wrote", round, size)
		}
	}
	return nil
})

func (a access) times(rounds int) access {
	a.Rounds = rounds
	return a
}

func TestOneSidedTransfersUseWhatTheDeviceOffers(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		p := connectedPair(t, profile, 1, onlyEFA)
		rewrite.Run(p.a, offerRegion.Run(p.b, lab.None{}).times(15))
		count := p.here.Devices[0].Counters()
		assert.Equal(t, profile.Read, count.Reads > 0, "reads")
		assert.Zero(t, count.Writes, "a write that has completed may not be visible")
		p.close()
	})
}

func TestAStoppedTargetIsRead(t *testing.T) {
	t.Parallel()
	p := connectedPair(t, efatest.Gen2, 1, onlyEFA)
	d, region := p.here.Devices[0], offerRegion.Run(p.b, lab.None{}).times(1)
	rewrite.Run(p.a, region)
	rewrite.Run(p.a, region) // by now it has a lease
	p.b.Stop()
	before := d.Counters()
	region.OnlyRead = true
	rewrite.Run(p.a, region)
	assert.Greater(t, d.Counters().Reads, before.Reads)
	p.b.Resume()
	p.close()
}

func TestTheFirstGenerationReadsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	const first, later = 0xefa0, 0xefa2
	for _, other := range []int{first, later} {
		network := newNetwork(t, efatest.Gen2)
		p := pair{t: t, here: newNode(t, network, 1, onlyEFA), there: newNode(t, network, 1, onlyEFA)}
		p.here.Devices[0].SetPart(first)
		p.there.Devices[0].SetPart(other)
		p.a, p.b = p.here.Start(), p.there.Start()
		require.NoError(t, p.a.Connect(p.b))
		p.startDuplex(lab.Workload{Sizes: []int{mib}, Count: 4}).finish()
		for _, n := range []node{p.here, p.there} {
			count := n.Devices[0].Counters()
			assert.Equal(t, other == first, count.Reads > 0)
			assert.Zero(t, count.Errors[efatest.FeatureMismatch])
		}
		p.close()
	}
}

func TestADeviceLostInMidWriteLosesNothing(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*efatest.Device){"cut": (*efatest.Device).Cut, "unplugged": (*efatest.Device).Remove} {
		for _, side := range []string{"writer", "target"} {
			t.Run(name+"/"+side, func(t *testing.T) {
				t.Parallel()
				p := connectedPair(t, efatest.Gen2, 2, onlyEFA)
				writes := func(i int) int { return p.there.Devices[i].Counters().Reads } // the target reads what is written
				region := offerRegion.Run(p.b, lab.None{})
				call := rewrite.Start(p.a, region)
				lab.Await(t, "writes are under way", func() bool { return writes(0)+writes(1) > 3 })
				busy := 0
				if writes(1) > writes(0) {
					busy = 1
				}
				lose(map[string]node{"writer": p.here, "target": p.there}[side].Devices[busy])
				before := writes(1 - busy)
				lab.Await(t, "the other device writes", func() bool { return writes(1-busy) > before+10 })
				call.Cancel()
				call.Wait()
				p.close()
			})
		}
	}
}
