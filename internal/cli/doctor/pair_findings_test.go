package doctor

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnRDMARouteThatNeverWorksIsReported(t *testing.T) {
	rail := func(provider, device, subnet string) Rail {
		prefix, _ := netip.ParsePrefix(subnet) // InfiniBand and EFA have none
		return Rail{Provider: provider, Device: device, Subnet: prefix}
	}
	works, silent := EchoResult{Connected: true}, EchoResult{Problem: "no answer on the RDMA fabric"}
	tcp := Pair{Local: rail("tcp", "eth0", "198.18.0.1/24"), Remote: rail("tcp", "eth0", "198.18.0.2/24"), Outbound: works, Inbound: works}
	for name, rails := range map[string][2]Rail{
		"InfiniBand": {rail("verbs", "mlx5_0:1", ""), rail("verbs", "mlx5_0:1", "")},
		"RoCE":       {rail("verbs", "mlx5_0:1", "198.18.0.1/24"), rail("verbs", "mlx5_0:1", "198.18.0.2/24")},
		"EFA":        {rail("efa", "rdmap0s6", ""), rail("efa", "rdmap0s6", "")},
	} {
		t.Run(name, func(t *testing.T) {
			dead := Pair{Local: rails[0], Remote: rails[1], Outbound: silent, Inbound: silent}
			findings := pairFindings([]Pair{tcp, dead})
			require.Equal(t, 1, Count(findings, Warning), findings)
			assert.Contains(t, findings[0].Text, dead.String()+" does not connect, so a job would use other rails or tcp: "+silent.Problem)
			assert.Contains(t, findings[0].Mend, "GID type and partition")
			assert.Equal(t, 1, Count(pairFindings([]Pair{dead}), Error), "with no other pair")
		})
	}
}
