package main

import (
	"time"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A load is the traffic between a client and a server. examples/grpc/bench reads it too.
type load struct {
	Network, Address string // the server's: as for net.Dial, or tlsNetwork, or weftNetwork and a token
	Streams          int
	Size             int           // of each write or reply
	Calls            bool          // whether the client asks for replies, or only writes
	Interval         time.Duration // between calls; zero for no pause
}

const (
	weftNetwork = "weft"
	tcpAddress  = "198.18.0.2:7000" // host B on rail 0, which runs nothing else
	requestSize = 64
)

func (l load) at(network, address string) load {
	l.Network, l.Address = network, address
	return l
}

// A protocol is two roles, which step once they are ready. The client runs until it is
// cancelled. Each returns how many writes or calls it saw, and checks the last data it got.
type protocol struct {
	client, server lab.Role[load, int]
	program        string
}

// A pair is a client and a server, in processes that no other contender uses.
type pair struct {
	name           string
	client, server *lab.Process
	roles          protocol
	load           load
	baseline       bool
}

func (t *runner) newPair(name string, a, b lab.Host, roles protocol, l load) pair {
	return pair{name, t.spawn(a, roles.program), t.spawn(b, roles.program), roles, l, true}
}

func (t *runner) plain(name string, a, b lab.Host, l load) pair {
	return t.newPair(name, a, b, streams, l)
}

func (t *runner) tcp(name string, network *lab.Network, l load) pair {
	return t.plain(name, network.A, network.B, l.at("tcp", tcpAddress))
}

func (t *runner) tls(name string, network *lab.Network, l load) pair {
	return t.plain(name, network.A, network.B, l.at(tlsNetwork, tcpAddress))
}

func (t *runner) weft(name string, a, b lab.Host, roles protocol, l load) pair {
	p := t.newPair("Weft "+name, a, b, roles, l)
	t.open(p.client, name+"-client")
	t.open(p.server, name+"-server")
	t.check(p.client.Connect(p.server))
	p.load, p.baseline = l.at(weftNetwork, p.server.Token), false
	return p
}

// unsealed is Weft as it compares with plain sockets.
func (t *runner) unsealed(name string, network *lab.Network, roles protocol, l load) pair {
	const off = "WEFT_ENCRYPT=off"
	return t.weft(name+"-unsealed", network.A.With(off), network.B.With(off), roles, l)
}

// A sample is what a pair did while it was timed. Times are in seconds.
type sample struct{ bytesPerSecond, bytes, calls, callsPerSecond, clientCPU, serverCPU float64 }

type metric struct {
	title string
	of    func(sample) float64
}

var (
	gigabytesPerSecond = metric{"GB/s", func(s sample) float64 { return s.bytesPerSecond / 1e9 }}
	callsPerSecond     = metric{"Calls/s", func(s sample) float64 { return s.callsPerSecond }}
	messagesPerSecond  = metric{"Messages/s", callsPerSecond.of}
	oneWayLatency      = metric{"One way, µs", func(s sample) float64 { return 1e6 / s.callsPerSecond / 2 }}
	cpuPerGigabyte     = metric{"CPU s/GB", func(s sample) float64 { return (s.clientCPU + s.serverCPU) / s.bytes * 1e9 }}
	serverCPUPerCall   = metric{"Server CPU µs/call", func(s sample) float64 { return s.serverCPU / s.calls * 1e6 }}
)

func (t *runner) compareTraffic(metrics []metric, pairs ...pair) {
	var columns []string
	for _, m := range metrics {
		columns = append(columns, m.title)
	}
	var contenders []contender
	for _, p := range pairs {
		contenders = append(contenders, contender{p.name, p.baseline, func() (figures []float64) {
			s := t.sample(p)
			for _, m := range metrics {
				figures = append(figures, m.of(s))
			}
			return figures
		}})
	}
	compare(t.rounds, columns, contenders...)
}

// sample times the middle of a run, so that neither its start nor its end counts.
func (t *runner) sample(p pair) sample {
	serving := p.roles.server.Start(p.server, p.load)
	serving.AwaitStep()
	driving := p.roles.client.Start(p.client, p.load)
	driving.AwaitStep()
	t.sleep(t.warmup)
	clientBefore, serverBefore := p.client.Usage(), p.server.Usage()
	t.sleep(t.span())
	client, server := p.client.Usage(), p.server.Usage()

	driving.Cancel()
	sent := driving.Wait()
	serving.Cancel()
	served := serving.Wait()
	if sent != served {
		t.Fatalf("%s: the client counted %d, and the server %d", p.name, sent, served)
	}

	from, to := serverBefore, server
	if p.load.Calls {
		from, to = clientBefore, client
	}
	bytes, seconds := float64(to.Received-from.Received), to.At.Sub(from.At).Seconds()
	if bytes == 0 {
		t.Fatalf("%s: nothing arrived in %v", p.name, t.span())
	}
	calls := bytes / float64(p.load.Size)
	return sample{
		bytes: bytes, bytesPerSecond: bytes / seconds, calls: calls, callsPerSecond: calls / seconds,
		clientCPU: (client.CPU - clientBefore.CPU).Seconds(), serverCPU: (server.CPU - serverBefore.CPU).Seconds(),
	}
}
