//go:build efa

package efa

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
)

func TestAShortAddressConnectsEveryDeviceWithoutTCP(t *testing.T) {
	t.Parallel()
	p := newPair(t, efatest.Gen2, 4, onlyEFA)
	whole, err := address.Parse(p.b.Token)
	require.NoError(t, err)
	short, err := whole.Address.Shorten("")
	require.NoError(t, err)
	seeds, err := short.Expand("", provider.ID{})
	require.NoError(t, err)
	require.Len(t, seeds.RailsOf("efa"), 3)

	require.NoError(t, p.a.ConnectAt(seeds.Token(), nil))
	p.awaitActiveDevices(names(p.here.Devices...)...)
	for _, path := range p.a.ActivePaths(p.b) {
		assert.Contains(t, names(p.there.Devices...), path.RemoteDevice)
	}
	p.converse()
	p.close()
}
