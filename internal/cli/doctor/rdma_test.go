package doctor

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/providers/verbs"
)

func railAt(provider, subnet string) Rail {
	prefix, _ := netip.ParsePrefix(subnet) // InfiniBand and EFA have none
	return Rail{Provider: provider, Device: "dev0", Subnet: prefix}
}

func TestAnIndirectWayDoesNotHideDeadRDMA(t *testing.T) {
	works, silent := EchoResult{Connected: true}, EchoResult{Problem: "no answer on the RDMA fabric"}
	dead := Pair{Local: railAt("verbs", "198.18.0.1/24"), Remote: railAt("verbs", "198.18.1.1/24"), Outbound: silent, Inbound: silent}
	for _, inbound := range []EchoResult{works, {}} {
		routed := Pair{Local: railAt("tcp", ""), Remote: railAt("tcp", ""), Outbound: works, Inbound: inbound, Through: "the routing table"}
		all := []Pair{dead, routed}
		assert.True(t, dead.Matters(all))
		findings := pairFindings(all)
		require.Equal(t, 1, Count(findings, Warning), findings)
		assert.Contains(t, findings[0].Text, silent.Problem)
		assert.NotContains(t, findings[1].Mend, "none is needed")
		assert.Zero(t, Count(pairFindings([]Pair{routed}), Warning))
	}
}

func TestRDMAPortsOfUnlikeFamiliesAreReported(t *testing.T) {
	compare := func(local, remote Rail) []Finding {
		ours, theirs := []listener{{Rail: railAt("tcp", "198.18.0.1/24")}, {Rail: local}}, []listener{{Rail: railAt("tcp", "198.18.0.2/24")}, {Rail: remote}}
		results := []EchoResult{{Connected: true}, {}, {}, {}}
		return pairFindings(pairUp(ours, theirs, results, results))
	}
	ipv4 := railAt("verbs", "198.18.0.1/24")
	for family, remote := range map[string]Rail{"an IPv6 GID": railAt("verbs", "fe80::1/64"), "InfiniBand": railAt("verbs", ""), "EFA": railAt("efa", "")} {
		findings := compare(ipv4, remote)
		require.Equal(t, 1, Count(findings, Warning), findings)
		assert.Contains(t, findings[0].Text, "this port uses an IPv4 GID, and the other "+family)
		assert.Contains(t, findings[0].Mend, "FI_VERBS_GID_IDX")
	}
	assert.Zero(t, Count(compare(ipv4, railAt("tcp", "fd00::2/64")), Warning), "only one host has RDMA")
}

func TestVerbsSettingsFollowTheEnvironment(t *testing.T) {
	t.Setenv("WEFT_VERBS_PKEY", "0x8001")
	t.Setenv("WEFT_VERBS_TRAFFIC_CLASS", "010")
	t.Setenv("WEFT_VERBS_SERVICE_LEVEL", "3")
	t.Setenv("WEFT_VERBS_TIMEOUT", "20")
	assert.Equal(t, verbs.Provider{PartitionKey: new(0x8001), TrafficClass: new(10), ServiceLevel: new(3), Timeout: new(20)}, VerbsSettings())
}
