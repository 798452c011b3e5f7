package fabricprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabricprom"
	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
)

func scrape(registry *prometheus.Registry) string {
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", http.NoBody))
	return reply.Body.String()
}

func Example() {
	ep, err := fabric.Open(fabric.Config{Provider: "shm"})
	if err != nil {
		log.Fatal(err)
	}
	defer ep.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(fabricprom.NewCollector(ep, fabricprom.Options{}))

	if self, err := ep.Peer(ep.Addr()); err == nil && self.Send(context.Background(), 1, []byte("hello")) == nil {
		for line := range strings.Lines(scrape(registry)) {
			if strings.HasPrefix(line, "weft_sent") {
				fmt.Print(line)
			}
		}
	}
	// Output:
	// weft_sent_bytes_total 5
	// weft_sent_messages_total 1
}

func TestAFailoverShowsAtEveryLevel(t *testing.T) {
	network := fabrictest.NewFaulty(fabrictest.NewMemory(fabrictest.MemoryOptions{Rails: 2}))
	registry := prometheus.NewPedanticRegistry()
	open := func(role string) *fabric.Endpoint {
		ep, err := fabric.Open(fabric.Config{Provider: "memory", Providers: []provider.Provider{network}})
		require.NoError(t, err)
		t.Cleanup(func() { _ = ep.Close() })
		registry.MustRegister(fabricprom.NewCollector(ep, fabricprom.Options{Labels: prometheus.Labels{"role": role}, PerPeer: role == "sender"}))
		return ep
	}
	sender, receiver := open("sender"), open("receiver")
	peer, err := sender.Connect(t.Context(), receiver.Addr())
	require.NoError(t, err)

	// Nothing is acknowledged on a silent rail, so the message must be sent again.
	first := peer.Paths()[0].Device
	network.Inject(fabrictest.Silence, first)
	require.NoError(t, peer.Send(t.Context(), 1, []byte("hello")))
	require.NoError(t, peer.Flush(t.Context()))
	require.Positive(t, network.Fired())

	page := scrape(registry)
	for _, want := range []string{
		`weft_sent_messages_total{role="sender"} 1`,
		`weft_received_messages_total{role="receiver"} 1`,
		`weft_unmatched_messages{role="receiver"} 1`,
		`weft_peers{role="sender"} 1`,
		fmt.Sprintf(`weft_peer_sent_messages_total{peer=%q,role="sender"} 1`, peer),
	} {
		assert.Contains(t, page, want+"\n")
	}
	assert.Regexp(t, `weft_resends_total{role="sender"} [1-9]`, page)
	assert.Regexp(t, `weft_path_failovers_total{device="`+first+`",.*role="sender"} [1-9]`, page)
	assert.Regexp(t, `weft_paths{device="[^"]+",provider="memory",role="receiver",state="active"} 1`, page)
	assert.NotRegexp(t, `weft_(peer|path)_.*role="receiver"`, page)

	require.NoError(t, sender.Close())
	page = scrape(registry)
	assert.Contains(t, page, `weft_sent_messages_total{role="sender"} 1`, "a total never falls")
	assert.NotContains(t, page, "weft_peer_")
}
