package verbs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/verbstest"
)

func TestDescribeGivesTheSettingsInForce(t *testing.T) {
	host := verbstest.New(t, verbstest.Options{}).AddHost(1)
	host.Adapters[0].SetPartitions(0x8005, 0x8006)
	inForce := func(p Provider) []int {
		devices, err := p.On(host).Describe()
		require.NoError(t, err)
		port := devices[0].Ports[0]
		return []int{int(port.PartitionKey), int(port.ServiceLevel), int(port.Timeout)}
	}
	assert.Equal(t, []int{0x8005, 0, 16}, inForce(Provider{}))
	assert.Equal(t, []int{0x8006, 3, 20}, inForce(Provider{PartitionKey: new(6), ServiceLevel: new(3), Timeout: new(20)}))

	_, err := Provider{PartitionKey: new(0x8000)}.On(host).Describe()
	assert.ErrorContains(t, err, "names no partition")
}
