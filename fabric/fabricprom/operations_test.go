package fabricprom_test

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabricprom"
)

func openWithRegistry(t *testing.T, provider string, options fabricprom.Options) (*fabric.Endpoint, *prometheus.Registry) {
	ep, err := fabric.Open(fabric.Config{Provider: provider, TCPInterface: "lo"})
	require.NoError(t, err)
	t.Cleanup(func() { _ = ep.Close() })
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(fabricprom.NewCollector(ep, options))
	return ep, registry
}

func TestAccessesAndFailuresAreExported(t *testing.T) {
	initiator, ours := openWithRegistry(t, "tcp", fabricprom.Options{PerPeer: true})
	target, theirs := openWithRegistry(t, "tcp", fabricprom.Options{})
	peer, err := initiator.Connect(t.Context(), target.Addr())
	require.NoError(t, err)
	region, err := target.Register(make([]byte, 8), fabric.RemoteRead)
	require.NoError(t, err)
	require.NoError(t, peer.Read(t.Context(), region.Key(), 0, make([]byte, 8)))
	require.ErrorIs(t, peer.Write(t.Context(), region.Key(), 0, make([]byte, 8)), fabric.ErrAccess)

	page := scrape(ours)
	for _, want := range []string{
		`weft_started_accesses_total{operation="read"} 1`,
		`weft_started_accesses_total{operation="write"} 1`,
		`weft_started_accesses_total{operation="atomic"} 0`,
		`weft_failed_operations_total{cause="access_refused"} 1`,
		`weft_failed_operations_total{cause="peer_lost"} 0`,
		`weft_lost_peers_total 0`,
		fmt.Sprintf(`weft_peer_started_accesses_total{operation="read",peer=%q} 1`, peer),
		fmt.Sprintf(`weft_peer_failed_operations_total{cause="access_refused",peer=%q} 1`, peer),
	} {
		assert.Contains(t, page, want+"\n")
	}
	page = scrape(theirs)
	assert.Contains(t, page, `weft_served_accesses_total{operation="read"} 1`+"\n")
	assert.Contains(t, page, `weft_served_accesses_total{operation="write"} 0`+"\n")
	assert.NotContains(t, page, "peer=")
}

func TestAPathShowsItsAddressAndRoundTrips(t *testing.T) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			ep, registry := openWithRegistry(t, provider, fabricprom.Options{PerPeer: true})
			other, _ := openWithRegistry(t, provider, fabricprom.Options{})
			peer, err := ep.Connect(t.Context(), other.Addr())
			require.NoError(t, err)

			page := scrape(registry)
			value := func(name string) float64 {
				match := regexp.MustCompile(`(?m)^weft_path_` + name + `{.*} (\S+)$`).FindStringSubmatch(page)
				require.NotNil(t, match, name)
				x, err := strconv.ParseFloat(match[1], 64)
				require.NoError(t, err)
				return x
			}
			assert.Positive(t, value("rtt_seconds"))
			assert.Positive(t, value("min_rtt_seconds"))
			if provider == "shm" {
				assert.Equal(t, value("min_rtt_seconds"), value("rtt_seconds"))
				assert.Zero(t, value("retransmits_total"))
				assert.Contains(t, page, `proxied="false",remote_address=""`)
			} else {
				assert.Contains(t, page, fmt.Sprintf(`proxied="false",remote_address="%v"`, peer.Paths()[0].RemoteAddr))
			}
		})
	}
}
