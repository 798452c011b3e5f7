package environment

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestLibfabricsVariablesStopNoEndpoint(t *testing.T) {
	for name, value := range map[string]string{"FI_PROVIDER": "cxi", "FI_LOG_LEVEL": "error", "FI_LOG_PROV": "weft", "FI_TCP_IFACE": "lo", "FI_WEFT_KEY": "'a key'"} {
		t.Setenv(name, value)
	}
	endpoint, err := fabric.Open(Config())
	require.NoError(t, err)
	require.NoError(t, endpoint.Close())
	assert.Equal(t, "a key", Key())

	t.Setenv("FI_WEFT_PROVIDER", "tpc")
	_, err = fabric.Open(Config())
	assert.ErrorContains(t, err, `FI_WEFT_PROVIDER="tpc"`)
}
