//go:build rdma && rdmavm

package verbs

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
)

// weftInfo runs the command that scripts/test-rdma builds beside this test.
func weftInfo(t *testing.T, flags ...string) string {
	output, err := exec.Command("./weft", append([]string{"info", "-p", "verbs"}, flags...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestRequiringSealingRulesOutRDMA(t *testing.T) {
	t.Setenv("WEFT_ENCRYPT", "require")
	t.Setenv("FI_PROVIDER", "verbs")
	for _, command := range [][]string{{"info", "-p", "verbs"}, {"bench", "lat"}} {
		output, err := exec.Command("./weft", command...).CombinedOutput()
		assert.Error(t, err, "%s", output)
		assert.Contains(t, string(output), "RDMA cannot be sealed")
	}
}

func TestInfoShowsPortsRatesGIDsAndCounters(t *testing.T) {
	a, b := rdmatest.Open(t, onePort, nil), rdmatest.Open(t, onePort, nil)
	a.Connect(b) // so that there is something to count
	link, err := netlink.LinkByName("rail1")
	require.NoError(t, err)
	require.NoError(t, netlink.LinkSetDown(link))
	t.Cleanup(func() {
		require.NoError(t, netlink.LinkSetUp(link))
		a.Await("the rail to return", func() bool {
			devices, err := Describe()
			return err == nil && devices[1].Ports[0].Problem == "" && len(devices[1].Ports[0].GIDs) == 2
		})
	})

	text := weftInfo(t)
	t.Log(text)
	assert.Regexp(t, `\n    device: rxe0:1 +198\.18\.0\.1/24 +network, not sealed\n`, text)
	assert.Regexp(t, `\n    port: rxe0:1, active, Ethernet, [\d.]+ Gb/s, MTU 4096, traffic class 0, service level 0, timeout 16 \(268ms\)\n`, text)
	assert.Contains(t, text, "\n        gid 1: ::ffff:198.18.0.1, RoCE v2, on rail0 (default)\n")
	assert.Regexp(t, `\n        counter sent_pkts: [1-9]`, text)
	assert.Regexp(t, `\n    port: rxe1:1, down, .*\n        unusable: .*check its cable`, text)
	assert.NotContains(t, text, "device: rxe1")
	assert.NotContains(t, text, "lifespan")

	var report struct {
		Providers []struct{ Devices []DeviceInfo }
	}
	require.NoError(t, json.Unmarshal([]byte(weftInfo(t, "--json")), &report))
	require.Len(t, report.Providers, 1)
	require.Len(t, report.Providers[0].Devices, 2)
	port := report.Providers[0].Devices[0].Ports[0]
	assert.Equal(t, "rail0", port.Interface)
	assert.Contains(t, port.Rate, "Gb/sec")
	assert.True(t, port.GIDs[1].Default)
	assert.Positive(t, port.Counters["sent_pkts"])
	assert.Contains(t, port.Counters, "send_err", "JSON has the counters that are zero too")
}
