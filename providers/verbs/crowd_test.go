//go:build lab && !rdmavm

package verbs_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/verbstest"
)

func TestTwoHundredPeersOnEightSlowRailsTakeFewCommandsAtOnce(t *testing.T) {
	const peers, rails, mostCommands = 200, 8, 12
	f := verbstest.New(t, verbstest.Options{CommandTime: 5 * time.Millisecond})
	config := fabric.Config{PeerTimeout: time.Hour} // one process does the work of all these hosts
	hub := openOn(t, f.AddHost(rails), config)
	others, connected := make([]node, peers), make([]*fabric.Peer, peers)
	var all sync.WaitGroup
	for i := range others {
		host := f.AddHost(rails)
		all.Go(func() { others[i] = openOn(t, host, config) })
	}
	all.Wait()
	for i, other := range others {
		all.Go(func() {
			var err error
			connected[i], err = hub.Connect(t.Context(), other.Addr())
			assert.NoError(t, err)
		})
	}
	all.Wait()
	if t.Failed() {
		return
	}
	await(t, "every rail to every peer", func() bool {
		connected = slices.DeleteFunc(connected, func(p *fabric.Peer) bool { return activePaths(p) >= rails })
		return len(connected) == 0
	})
	t.Log("connections made:", hub.total(func(c verbstest.Counters) int { return c.Connections }))
	assert.NoError(t, hub.Close())
	for _, a := range hub.Adapters {
		assert.LessOrEqual(t, a.Counters().MostCommands, mostCommands)
	}
	for _, other := range others {
		all.Go(func() { assert.NoError(t, other.Close()) })
	}
	all.Wait()
}
