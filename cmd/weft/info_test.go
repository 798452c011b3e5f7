package main

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/sys/node"
	"github.com/weft-fabric/weft/job"
)

func TestInfo(t *testing.T) {
	output := start(t, "info").succeeds(t)
	assert.Regexp(t, `^node: [0-9a-f]{32}\nprovider: shm\n    device: `, output)
	assert.Regexp(t, `\n    device: lo +127\.0\.0\.1/8 +loopback\n`, output)
	assert.Regexp(t, `provider: verbs\n    (device|unavailable): `, output)
	assert.Regexp(t, `provider: efa\n    note: tested against a stand-in; it has not run on hardware\n    to test two instances: .*weft conform -p efa.*\n    (device|unavailable): `, output)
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
