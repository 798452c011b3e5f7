// Package fabricprom reports an endpoint's [fabric.Stats] to Prometheus.
//
//	prometheus.MustRegister(fabricprom.NewCollector(ep, fabricprom.Options{}))
//
// Each scrape takes one snapshot, and nothing runs between scrapes. By default the
// number of series does not grow with the number of peers; [Options.PerPeer] adds
// series for each peer and path.
package fabricprom

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weft-fabric/weft/fabric"
)

// Options adjust a collector.
type Options struct {
	// Labels go on every series. They tell apart the endpoints of one process.
	Labels prometheus.Labels

	// PerPeer adds weft_peer_* and weft_path_* series, which last as long as their peer.
	PerPeer bool
}

type collector struct {
	endpoint *fabric.Endpoint
	perPeer  bool

	whole, peer, path                     traffic
	wholeFlow                             flow
	peerFlow                              flow
	peers, paths, sealed                  *prometheus.Desc
	wholeOps, peerOps                     operations
	peersLost                             *prometheus.Desc
	rtt, minRTT, retransmits, flows, info *prometheus.Desc
	all                                   []*prometheus.Desc
}

// traffic describes a [fabric.Counts].
type traffic struct{ bytesSent, bytesReceived, messagesSent, messagesReceived, resends, altered, failovers *prometheus.Desc }

// flow describes flow control, which paths know nothing of.
type flow struct{ unmatchedMessages, unmatchedBytes, creditStalls *prometheus.Desc }

// operations describes [fabric.Accesses] and [fabric.Failures], whose fields become values of a label.
type operations struct{ started, served, failed *prometheus.Desc }

// NewCollector returns a collector for ep. It goes on working after ep is closed.
func NewCollector(ep *fabric.Endpoint, options Options) prometheus.Collector {
	c := &collector{endpoint: ep, perPeer: options.PerPeer}
	family := func(prefix string, labels ...string) describer {
		return func(name, help string, more ...string) *prometheus.Desc {
			desc := prometheus.NewDesc(prefix+name, help, slices.Concat(labels, more), options.Labels)
			c.all = append(c.all, desc)
			return desc
		}
	}
	whole := family("weft_")
	c.whole, c.wholeFlow, c.peers = whole.traffic(), whole.flow(), whole("peers", "Live peers.")
	c.wholeOps, c.peersLost = whole.operations(), whole("lost_peers_total", "Peers that were lost, or never reached.")
	c.paths = family("weft_", "provider", "device", "state")("paths", "Paths to live peers, by local device and state.")
	c.sealed = family("weft_", "provider", "device")("sealed_paths", "Those of the paths that are encrypted and authenticated.")
	if c.perPeer {
		peer, path := family("weft_peer_", "peer"), family("weft_path_", "peer", "provider", "device", "remote_device")
		c.peer, c.peerFlow, c.peerOps = peer.traffic(), peer.flow(), peer.operations()
		c.path = path.traffic()
		c.rtt = path("rtt_seconds", "The kernel's smoothed round-trip time, or where it has none the least measured lately.")
		c.minRTT = path("min_rtt_seconds", "The least round-trip time measured lately.")
		c.retransmits = path("retransmits_total", "Packets that the kernel sent again.")
		c.info = path("info", "The ends of the path's latest connection. Always 1.", "local_address", "remote_address", "proxied")
		c.flows = path("flows", "Connections for large transfers, beside the path's own.")
	}
	return c
}

type describer func(name, help string, labels ...string) *prometheus.Desc

func (d describer) traffic() traffic {
	return traffic{
		bytesSent:        d("sent_bytes_total", "Bytes sent, resent ones included."),
		bytesReceived:    d("received_bytes_total", "Bytes that arrived."),
		messagesSent:     d("sent_messages_total", "Messages sent or announced."),
		messagesReceived: d("received_messages_total", "Messages that arrived or were announced."),
		resends:          d("resends_total", "Frames sent again after a path failed."),
		altered:          d("altered_total", "Connections closed because bytes were altered on the way."),
		failovers:        d("failovers_total", "Times that a path stopped working."),
	}
}

func (d describer) flow() flow {
	return flow{
		unmatchedMessages: d("unmatched_messages", "Messages that have arrived and are not yet received."),
		unmatchedBytes:    d("unmatched_bytes", "What unmatched messages take of their budget."),
		creditStalls:      d("credit_stalls_total", "Times that sends had to wait for credit."),
	}
}

func (d describer) operations() operations {
	return operations{
		started: d("started_accesses_total", "One-sided operations started here.", "operation"),
		served:  d("served_accesses_total", "One-sided operations served for peers, apart from direct ones.", "operation"),
		failed:  d("failed_operations_total", "Operations that ended with an error.", "cause"),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	stats := c.endpoint.Stats()
	whole := series{out: out}
	whole.traffic(c.whole, stats.Counts)
	whole.flow(c.wholeFlow, stats.Unmatched, stats.CreditStalls)
	whole.operations(c.wholeOps, stats.Started, stats.Served, stats.Failures)
	whole.counter(c.peersLost, stats.PeersLost)
	whole.gauge(c.peers, float64(len(stats.Peers)))

	census, sealed := map[[3]string]int{}, map[[2]string]int{}
	for _, peer := range stats.Peers {
		for _, path := range peer.Paths {
			census[[3]string{path.Provider, label(path.Device), string(path.State)}]++
			device := [2]string{path.Provider, label(path.Device)}
			count := sealed[device] // listed even if it stays zero
			if path.Sealed {
				count++
			}
			sealed[device] = count
		}
	}
	for labels, n := range census {
		series{out, labels[:]}.gauge(c.paths, float64(n))
	}
	for labels, n := range sealed {
		series{out, labels[:]}.gauge(c.sealed, float64(n))
	}
	if c.perPeer {
		c.collectPeers(out, stats.Peers)
	}
}

func (c *collector) collectPeers(out chan<- prometheus.Metric, peers []fabric.PeerStats) {
	// Peers choose their names, and one repeated series would fail the whole scrape.
	seen := map[[4]string]bool{}
	isNew := func(labels [4]string) bool {
		defer func() { seen[labels] = true }()
		return !seen[labels]
	}
	for _, peer := range peers {
		name := peer.Peer.String()
		if !isNew([4]string{name}) {
			continue
		}
		s := series{out, []string{name}}
		s.traffic(c.peer, peer.Counts)
		s.flow(c.peerFlow, peer.Unmatched, peer.CreditStalls)
		s.operations(c.peerOps, peer.Started, peer.Served, peer.Failures)
		for _, path := range peer.Paths {
			if labels := [4]string{name, path.Provider, label(path.Device), label(path.RemoteDevice)}; isNew(labels) {
				c.collectPath(series{out, labels[:]}, path)
			}
		}
	}
}

func (c *collector) collectPath(s series, path fabric.PathInfo) {
	s.traffic(c.path, fabric.Counts{
		BytesSent: path.BytesSent, BytesReceived: path.BytesReceived, MessagesSent: path.MessagesSent,
		MessagesReceived: path.MessagesReceived, Resends: path.Resends, Altered: path.Altered, Failovers: path.Failovers,
	})
	s.gauge(c.rtt, cmp.Or(path.SmoothedRTT, path.RTT).Seconds())
	s.gauge(c.minRTT, path.RTT.Seconds())
	s.counter(c.retransmits, path.Retransmits)
	s.gauge(c.flows, float64(path.Flows))
	s.with(addressLabel(path.LocalAddr), addressLabel(path.RemoteAddr), strconv.FormatBool(path.Proxied)).gauge(c.info, 1)
}

func addressLabel(addr netip.AddrPort) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}

// label makes a device's name, which may be any bytes, fit to be a label.
func label(device string) string { return strings.ToValidUTF8(device, "\uFFFD") }

// A series emits metrics that share their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (s series) with(labels ...string) series { return series{s.out, slices.Concat(s.labels, labels)} }

func (s series) traffic(d traffic, counts fabric.Counts) {
	s.counter(d.bytesSent, counts.BytesSent)
	s.counter(d.bytesReceived, counts.BytesReceived)
	s.counter(d.messagesSent, counts.MessagesSent)
	s.counter(d.messagesReceived, counts.MessagesReceived)
	s.counter(d.resends, counts.Resends)
	s.counter(d.altered, counts.Altered)
	s.counter(d.failovers, uint64(counts.Failovers))
}

func (s series) flow(d flow, unmatched fabric.Backlog, creditStalls uint64) {
	s.gauge(d.unmatchedMessages, float64(unmatched.Messages))
	s.gauge(d.unmatchedBytes, float64(unmatched.Bytes))
	s.counter(d.creditStalls, creditStalls)
}

// operations emits zeros too, so that a rate sees the first failure.
func (s series) operations(d operations, started, served fabric.Accesses, failed fabric.Failures) {
	s.accesses(d.started, started)
	s.accesses(d.served, served)
	s.with("peer_lost").counter(d.failed, failed.PeerLost)
	s.with("peer_closed").counter(d.failed, failed.PeerClosed)
	s.with("closed").counter(d.failed, failed.Closed)
	s.with("truncated").counter(d.failed, failed.Truncated)
	s.with("access_refused").counter(d.failed, failed.AccessRefused)
	s.with("fault").counter(d.failed, failed.Fault)
	s.with("cancelled").counter(d.failed, failed.Cancelled)
	s.with("other").counter(d.failed, failed.Other)
}

func (s series) accesses(desc *prometheus.Desc, counts fabric.Accesses) {
	s.with("read").counter(desc, counts.Reads)
	s.with("write").counter(desc, counts.Writes)
	s.with("atomic").counter(desc, counts.Atomics)
}

func (s series) counter(desc *prometheus.Desc, n uint64) {
	s.emit(desc, prometheus.CounterValue, float64(n))
}

func (s series) gauge(desc *prometheus.Desc, x float64) { s.emit(desc, prometheus.GaugeValue, x) }

func (s series) emit(desc *prometheus.Desc, kind prometheus.ValueType, x float64) {
	metric, err := prometheus.NewConstMetric(desc, kind, x, s.labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}
