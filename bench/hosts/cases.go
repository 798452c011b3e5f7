package main

import (
	"os/exec"
	"path/filepath"
	"time"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const kib, mib = 1 << 10, 1 << 20

var cases = []struct {
	name, title string
	measure     func(*runner)
}{
	{"capped", "1 MiB messages on a NIC that caps each flow", capped},
	{"veth", "1 MiB messages on an unshaped link", veth},
	{"latency", "8-byte messages, one at a time", small(messageCalls, load{Size: 8, Calls: true}, oneWayLatency)},
	{"rate", "8-byte messages, 16 at a time", small(messages, load{Size: 8}, messagesPerSecond)},
	{"streams", "16 streams of calls with 1 MiB replies", manyStreams(16, mib, gigabytesPerSecond)},
	{"calls", "200 streams of calls with 4 KiB replies", manyStreams(200, 4*kib, callsPerSecond)},
	{"window", "one stream of 32 KiB writes, with a 10 ms round trip", window},
	{"striped", "one stream of 32 KiB writes, on two rails of 1 Gbit/s", striped},
	{"cpu", "1,000 calls a second, of 64 bytes each way", serverCPU},
	{"fault", "64-byte reads while another peer's read waits 1 s for a page", fault},
	{"behind", "64-byte reads behind batches of 64 reads of 1 MiB", behind},
	{"blocks", "2,000 scattered blocks of 16 to 64 KiB, beside one transfer of as many bytes", blocks},
	{"idle", "an endpoint with idle tcp peers", idle},
	{"slow", "1 MiB messages on a provider that copies at 100 MB/s", slowCopies},
	{"grpc", "200 gRPC calls at once, with 1 MiB replies", grpcCalls},
}

var bulk = []metric{gigabytesPerSecond, cpuPerGigabyte}

func capped(t *runner) {
	network, l := lab.NewNetwork(t, "max"), load{Streams: 1, Size: mib}
	network.CapFlows(0, t.flowCap)
	t.compareTraffic(bulk,
		t.weft("messages", network.A, network.B, messages, l),
		t.tcp("16 sockets", network, load{Streams: 16, Size: mib}),
		t.tcp("1 socket", network, l))
}

func veth(t *runner) {
	network, l := lab.NewNetwork(t, "max"), load{Streams: 1, Size: mib}
	t.compareTraffic(bulk,
		t.weft("messages", network.A, network.B, messages, l),
		t.unsealed("messages", network, messages, l),
		t.tcp("TCP", network, l),
		t.tls("TLS", network, l))
}

// small shows what sealing costs a message of 8 bytes.
func small(roles protocol, l load, figure metric) func(*runner) {
	return func(t *runner) {
		network := lab.NewNetwork(t, "max")
		unsealed := t.unsealed("messages", network, roles, l)
		unsealed.baseline = true
		t.compareTraffic([]metric{figure}, t.weft("messages", network.A, network.B, roles, l), unsealed)
	}
}

// manyStreams has fabricnet on one host too, since that is where Unix sockets are an alternative.
func manyStreams(count, size int, rate metric) func(*runner) {
	return func(t *runner) {
		network, l := lab.NewNetwork(t, "max"), load{Streams: count, Size: size, Calls: true}
		oneHost := network.Within(network.A)
		t.compareTraffic([]metric{rate, cpuPerGigabyte},
			t.weft("fabricnet", network.A, network.B, streams, l),
			t.unsealed("fabricnet", network, streams, l),
			t.weft("fabricnet-shm", oneHost, oneHost, streams, l),
			t.tcp("TCP", network, l),
			t.tls("TLS", network, l),
			t.plain("Unix", oneHost, oneHost, l.at("unix", filepath.Join(t.tempDir(), "socket"))))
	}
}

func window(t *runner) {
	const roundTrip = 10 * time.Millisecond
	network := lab.NewNetwork(t)
	network.Add(0, "max", lab.Delayed(roundTrip/2))
	t.warmup += 50 * roundTrip // for TCP's slow start
	smallWrites(t, network, "TCP")
}

func striped(t *runner) { smallWrites(t, lab.NewNetwork(t, "1gbit", "1gbit"), "TCP on one rail") }

func smallWrites(t *runner, network *lab.Network, baseline string) {
	l := load{Streams: 1, Size: 32 * kib}
	t.compareTraffic(bulk, t.weft("fabricnet", network.A, network.B, streams, l), t.tcp(baseline, network, l))
}

func serverCPU(t *runner) {
	network, l := lab.NewNetwork(t, "max"), load{Streams: 1, Size: requestSize, Calls: true, Interval: time.Millisecond}
	t.compareTraffic([]metric{serverCPUPerCall, callsPerSecond},
		t.weft("messages", network.A, network.B, messageCalls, l),
		t.weft("fabricnet", network.A, network.B, streams, l),
		t.unsealed("fabricnet", network, streams, l),
		t.tcp("TCP", network, l))
}

// grpcCalls runs a program from the example's module, since Weft's does not require gRPC.
func grpcCalls(t *runner) {
	program, module := filepath.Join(t.tempDir(), "grpc"), filepath.Join(lab.Script(t, "lab"), "../../examples/grpc")
	out, err := exec.Command("go", "build", "-C", module, "-buildvcs=false", "-o", program, "./bench").CombinedOutput()
	if err != nil {
		t.Fatalf("building the gRPC program: %v: %s", err, out)
	}
	network, l := lab.NewNetwork(t, "max"), load{Streams: 200, Size: mib, Calls: true}
	t.seconds *= 2 // the calls start and end together, and a round must hold several sets of them
	roles := streams
	roles.program = program
	t.compareTraffic(bulk,
		t.weft("fabricnet", network.A, network.B, roles, l),
		t.unsealed("fabricnet", network, roles, l),
		t.newPair("TCP", network.A, network.B, roles, l.at("tcp", tcpAddress)))
}
