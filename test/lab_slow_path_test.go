//go:build lab

package test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabricprom"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// pathFigures are what a process says of its only path.
type pathFigures struct {
	Local, Remote    netip.AddrPort
	Active           bool
	RTT, SmoothedRTT time.Duration
	Retransmits      uint64
	Metrics          map[string]float64
}

var describeOnlyPath = lab.NewRole("describe the only path", func(_ context.Context, r *lab.Rank, token string) (pathFigures, error) {
	paths := r.Peer(token).Paths()
	if len(paths) != 1 {
		return pathFigures{}, fmt.Errorf("there are %d paths", len(paths))
	}
	p := paths[0]
	figures := pathFigures{p.LocalAddr, p.RemoteAddr, p.State == fabric.PathActive, p.RTT, p.SmoothedRTT, p.Retransmits, map[string]float64{}}
	registry := prometheus.NewRegistry()
	registerErr := registry.Register(fabricprom.NewCollector(r.Endpoint(), fabricprom.Options{PerPeer: true}))
	families, err := registry.Gather()
	for _, family := range families {
		metric := family.GetMetric()[0]
		figures.Metrics[family.GetName()] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
	}
	return figures, errors.Join(registerErr, err)
})

func (r rig) onlyPath() pathFigures { return describeOnlyPath.Run(r.a, r.b.Token) }

// runTool runs a command line on a host, and returns its output.
func runTool(t *testing.T, host lab.Host, argv ...string) string {
	t.Helper()
	output, err := host.Command(argv...).CombinedOutput()
	require.NoError(t, err, "%v: %s", argv, output)
	return string(output)
}

func TestAQueueShowsInTheSmoothedRoundTrip(t *testing.T) {
	const queued = 5 * time.Millisecond // a little more than one packet takes at the rate below
	network := lab.NewNetwork(t, "max")
	r := newRig(t, network)
	converse(r.a, r.b)
	assert.Equal(t, "198.18.0.2", r.onlyPath().Remote.Addr().String())

	runTool(t, network.A, strings.Fields("tc qdisc replace dev rail0 root tbf rate 20mbit burst 16k latency 200ms")...)
	stream := lab.StartStream(r.a, r.b, lab.Workload{Sizes: []int{256 * kib}, Window: 2})
	lab.Await(t, "the smoothed round trip is far above the least, in the metrics too", func() bool {
		p := r.onlyPath()
		metric, least := p.Metrics["weft_path_rtt_seconds"], p.Metrics["weft_path_min_rtt_seconds"]
		return p.RTT > 0 && p.SmoothedRTT > max(queued, 5*p.RTT) && least > 0 && metric > max(queued.Seconds(), 5*least)
	})
	assert.Regexp(t, `overlimits [1-9]`, runTool(t, network.A, strings.Fields("tc -s qdisc show dev rail0")...), "nothing queued")
	stream.Finish()
}

func TestRetransmitsCountLossAndSurviveAReconnection(t *testing.T) {
	const enough = 20
	network := lab.NewNetwork(t, railRate)
	r := newRig(t, network)
	// Only packets with data are lost, so each must be sent again.
	lose := func() {
		t.Helper()
		before := r.onlyPath().Retransmits
		runTool(t, network.B, "nft", `add table inet loss
			add chain inet loss in { type filter hook input priority 0; }
			add rule inet loss in meta l4proto tcp meta length > 1000 numgen inc mod 20 0 counter drop`)
		dropped := func() (packets uint64) {
			_, counter, _ := strings.Cut(runTool(t, network.B, "nft", "list table inet loss"), "counter packets ")
			_, err := fmt.Sscan(counter, &packets)
			require.NoError(t, err)
			return packets
		}
		stream := lab.StartStream(r.a, r.b, bulk)
		lab.Await(t, "packets are dropped", func() bool { return dropped() >= enough })
		stream.Finish()
		assert.GreaterOrEqual(t, r.onlyPath().Retransmits, before+enough)
		runTool(t, network.B, "nft", "delete table inet loss")
	}
	lose()

	before := r.onlyPath()
	require.Positive(t, network.Reset(0, network.A))
	converse(r.a, r.b)
	after := r.onlyPath()
	require.True(t, after.Active)
	require.NotEqual(t, before.Local, after.Local, "it is the same connection")
	assert.GreaterOrEqual(t, after.Retransmits, before.Retransmits)
	assert.GreaterOrEqual(t, after.Metrics["weft_path_retransmits_total"], float64(before.Retransmits))
	lose()
}
