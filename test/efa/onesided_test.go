//go:build efa

package efa

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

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
		if err := peer.Write(ctx, key, 1, want[:size]); err != nil {
			return err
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
		assert.Equal(t, profile == efatest.Gen2, count.Writes > 0, "writes")
		p.close()
	})
}

func TestAStoppedTargetIsWrittenAndRead(t *testing.T) {
	t.Parallel()
	p := connectedPair(t, efatest.Gen2, 1, onlyEFA)
	d, region := p.here.Devices[0], offerRegion.Run(p.b, lab.None{})
	rewrite.Run(p.a, region.times(5))
	p.b.Stop()
	before := d.Counters()
	rewrite.Run(p.a, region.times(3))
	assert.Greater(t, d.Counters().Writes, before.Writes)
	assert.Greater(t, d.Counters().Reads, before.Reads)
	p.b.Resume()
	p.close()
}

func TestADeviceLostInMidWriteLosesNothing(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*efatest.Device){"cut": (*efatest.Device).Cut, "unplugged": (*efatest.Device).Remove} {
		for _, side := range []string{"writer", "target"} {
			t.Run(name+"/"+side, func(t *testing.T) {
				t.Parallel()
				p := connectedPair(t, efatest.Gen2, 2, onlyEFA)
				writes := func(i int) int { return p.here.Devices[i].Counters().Writes }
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
