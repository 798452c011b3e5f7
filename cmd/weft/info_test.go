package main

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/sys/node"
	"github.com/weft-fabric/weft/job"
	"github.com/weft-fabric/weft/providers/verbs"
)

func TestInfo(t *testing.T) {
	output := start(t, "info").succeeds(t)
	assert.Regexp(t, `^node: [0-9a-f]{32}\nprovider: shm\n    device: `, output)
	assert.Regexp(t, `\n    device: lo +127\.0\.0\.1/8 +loopback\n`, output)
	assert.Regexp(t, `provider: verbs\n    (device|unavailable): `, output)
	assert.Regexp(t, `provider: efa\n    note: tested against a stand-in; it has not run on hardware\n    to test two instances: .*weft survey --listen.*\n    (device|unavailable): `, output)
}

func TestInfoOfOneProviderAsJSON(t *testing.T) {
	report := decode[hostReport](t, start(t, "WEFT_NODE_ID=n1", "info", "-p", "TCP;ofi_rxm", "--json").succeeds(t))
	assert.Equal(t, node.Named("n1").String(), report.Node)
	require.Len(t, report.Providers, 1)
	assert.Equal(t, "tcp", report.Providers[0].Name)
	assert.True(t, report.Providers[0].Available)
	assert.Contains(t, report.Providers[0].Rails, railReport{Device: "lo", Subnet: netip.MustParsePrefix("127.0.0.1/8"), Scope: "loopback"})
}

func TestInfoOfAProviderThatWeLack(t *testing.T) {
	assert.Contains(t, start(t, "info", "-p", "tpc").fails(t, exitFailure), `"tpc" is unknown; the providers are shm, efa, verbs, tcp`)

	cxi := start(t, "info", "-p", "cxi")
	cxi.fails(t, exitFailure)
	assert.Contains(t, cxi.stdout.String(), "provider: cxi\n    unavailable: not built")
}

func TestInfoListIgnoresTheSelection(t *testing.T) {
	assert.Regexp(t, `^shm: available\nefa: (available \(.+\)|unavailable: .+)\nverbs: (available|unavailable: .+)\ntcp: available\n$`,
		start(t, "FI_PROVIDER=shm", "info", "-l").succeeds(t))
}

func TestInfoDescribesEverySettingButNotTheKey(t *testing.T) {
	text := start(t, "WEFT_KEY=sesame", "WEFT_LINGER=nonsense", "info", "-e").succeeds(t)
	asJSON := start(t, "WEFT_KEY=sesame", "info", "-e", "--json").succeeds(t)
	assert.NotContains(t, text+asJSON, "sesame")
	assert.Contains(t, text, "\nWEFT_LINGER=\"nonsense\"\n")
	assert.Len(t, decode[[]settingReport](t, asJSON), len(fabric.Settings())+len(job.Settings()))
	for _, s := range fabric.Settings() {
		assert.Contains(t, text, "# "+s.Variables[0])
	}
}

func TestInfoShowsWhatAnRDMAPortWillUse(t *testing.T) {
	var text strings.Builder
	describeRDMADevice(&text, verbs.DeviceInfo{Name: "mlx5_0", Ports: []verbs.PortInfo{
		{Number: 1, LinkLayer: "Ethernet", Timeout: 16},
		{Number: 2, LinkLayer: "InfiniBand", PartitionKey: 0x8001, ServiceLevel: 3, Timeout: 8},
	}})
	assert.Contains(t, text.String(), ", traffic class 0, service level 0, timeout 16 (268ms)\n")
	assert.Contains(t, text.String(), ", partition 0x8001, service level 3, timeout 8 (1ms)\n")
}
