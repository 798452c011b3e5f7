//go:build plugins

package backend

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/providers/shm"
)

// A keeper is a provider, and its port, that records what it is asked to keep.
type keeper struct {
	provider.Port
	kept []provider.Reuse
}

func (*keeper) Name() string { return "keeper" }

func (k *keeper) Open(host provider.Host, options provider.Options) (_ provider.Port, err error) {
	k.Port, err = shm.Provider{}.Open(host, options)
	return k, err
}

func (k *keeper) Keep(_ []byte, reuse provider.Reuse) (forget func()) {
	k.kept = append(k.kept, reuse)
	return func() {}
}

func TestNoMessageMayUseARegionsRegistration(t *testing.T) {
	k := new(keeper)
	opened, err := fabric.Open(fabric.Config{Provider: k.Name(), Providers: []provider.Provider{k}})
	require.NoError(t, err)
	defer func() { assert.NoError(t, opened.Close()) }()
	r := &region{buf: make([]byte, 8), rights: fabric.RemoteRead, open: map[*endpoint]*fabric.Region{}}
	require.NoError(t, r.openOn(&endpoint{fabric: opened}))
	assert.Equal(t, []provider.Reuse{0}, k.kept)
}
