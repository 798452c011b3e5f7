//go:build rdma && rdmavm

package verbs_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/providers/verbs"
)

func init() { suiteOptions = append(suiteOptions, fabrictest.SlowMedium()) }

func packetsReceived(t *testing.T, device string) int {
	text, err := os.ReadFile("/sys/class/infiniband/" + device + "/ports/1/hw_counters/rcvd_pkts")
	require.NoError(t, err)
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	return n
}

// The two processes share a node and a control connection, yet the devices carry the bytes.
func TestConformanceGoesByRDMA(t *testing.T) {
	const (
		mtu     = 4096
		payload = 14 << 20 // delivery/sizes sends 6 MiB each way, and rails/striping at least 2
		stripe  = 64 << 10 // which it sees each device carry
	)
	first, second := packetsReceived(t, "rxe0"), packetsReceived(t, "rxe1")
	fabrictest.Run(t, verbs.Provider{}, append(suiteOptions, fabrictest.Only("delivery/sizes", "rails/striping"))...)
	first, second = packetsReceived(t, "rxe0")-first, packetsReceived(t, "rxe1")-second
	t.Logf("rxe0 received %d packets, and rxe1 %d", first, second)
	assert.GreaterOrEqual(t, first+second, payload/mtu)
	assert.GreaterOrEqual(t, min(first, second), stripe/mtu)
}
