package doctor

import (
	"context"
	"log/slog"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// Long enough for TCP to resend a lost packet several times.
	echoTimeout = 4 * time.Second

	// Messages grow by a sixteenth at a time, so each is one packet until it
	// outgrows the MTU, and the first to be lost shows what the path carries.
	smallestMessage, largestMessage, growth = 256, 64 << 10, 16
)

// An EchoResult is the outcome of a dial from one rail to another, and then of echoes
// of growing size.
type EchoResult struct {
	Connected bool    `json:"connected"`
	Problem   string  `json:"problem,omitempty"`       // why not
	Carried   int     `json:"carried,omitempty"`       // the largest message that came back
	Lost      int     `json:"lost,omitempty"`          // the size of the one that did not
	RoundTrip float64 `json:"round_trip_us,omitempty"` // the least

	// These are from the end that dialled to the other. Zero means not measured.
	LargestPacket int     `json:"largest_packet,omitempty"` // in IP bytes
	Rate          float64 `json:"mbit_per_s,omitempty"`
}

// Works reports whether messages of every size came back.
func (t EchoResult) Works() bool { return t.Connected && t.Lost == 0 }

func (t EchoResult) roundTrip() time.Duration { return time.Duration(t.RoundTrip) * time.Microsecond }

// An endpointSet holds endpoints that have one rail each, so that a connection
// between two of them can take only one path.
type endpointSet struct {
	endpoints []*fabric.Endpoint
	echoes    sync.WaitGroup
}

// A listener must keep to the ports that the settings allow, and so test the
// firewall. A dialler should not use them up.
var anyPort = fabric.Config{TCPPortLow: 1024, TCPPortHigh: math.MaxUint16}

func (b *endpointSet) open(rail Rail, config fabric.Config) (*fabric.Endpoint, error) {
	config.Provider, config.Rails, config.PeerTimeout = rail.Provider, []string{rail.Device}, echoTimeout
	if rail.isTCP() {
		config.Rails[0] = rail.Subnet.Addr().String()
	}
	config.Logger = slog.New(slog.DiscardHandler) // failures are expected
	return b.add(fabric.Open(config))
}

func (b *endpointSet) add(endpoint *fabric.Endpoint, err error) (*fabric.Endpoint, error) {
	if err == nil {
		b.endpoints = append(b.endpoints, endpoint)
	}
	return endpoint, err
}

// serve echoes whatever arrives on the rail, until ctx ends.
func (b *endpointSet) serve(ctx context.Context, rail Rail) (token string, err error) {
	endpoint, err := b.open(rail, fabric.Config{})
	if err != nil {
		endpoint, err = b.open(rail, anyPort) // the range may be one port, which the doctors talk on
	}
	if err != nil {
		return "", err
	}
	b.echoFor(ctx, endpoint, nil)
	return endpoint.Addr().Token(), nil
}

// echoFor serves every peer that connects to the endpoint, but for one.
func (b *endpointSet) echoFor(ctx context.Context, endpoint *fabric.Endpoint, except *fabric.Peer) {
	b.echoes.Go(func() {
		for {
			peer, err := endpoint.Accept(ctx)
			if err != nil {
				return
			}
			if peer != except {
				context.AfterFunc(ctx, func() { _ = peer.Close() }) // a result shows any loss already
				b.echoes.Go(func() { echo(peer) })
				b.echoes.Go(func() { discardBursts(peer) })
			}
		}
	})
}

func echo(peer *fabric.Peer) {
	for buf := make([]byte, largestMessage); ; {
		status, err := peer.Recv(context.Background(), 0, buf)
		if err != nil || peer.Send(context.Background(), 0, buf[:status.Len]) != nil {
			return
		}
	}
}

func (b *endpointSet) close() {
	for _, endpoint := range b.endpoints {
		b.echoes.Go(func() { _ = endpoint.Close() }) // a result shows any loss already
	}
	b.echoes.Wait()
}

// tryPair also returns the peer, which is nil unless it connected.
func tryPair(ctx context.Context, endpoint *fabric.Endpoint, local Rail, remote listener) (EchoResult, *fabric.Peer) {
	peer, err := dial(ctx, endpoint, remote.Token)
	if err != nil {
		// With one path, the error ends with its name in brackets and then what happened on it.
		text, _, _ := strings.Cut(withoutOp(err).Error(), "; if it is running")
		reasons := strings.Split(text, "): ")
		return EchoResult{Problem: reasons[len(reasons)-1]}, nil
	}
	paths := peer.Paths() // now, as the echoes may break the connection
	result := echoEverySize(ctx, peer)
	if len(paths) > 0 && paths[0].RemoteAddr.IsValid() {
		prober := packetProber{local.Device, paths[0].LocalAddr.Addr(), paths[0].RemoteAddr, result.roundTrip()}
		result.LargestPacket = prober.largest(ctx, result.Works(), remote.Rail.MTU)
	}
	return result, peer
}

func echoEverySize(ctx context.Context, peer *fabric.Peer) EchoResult {
	result := EchoResult{Connected: true}
	least := echoTimeout
	out, back := make([]byte, largestMessage), make([]byte, largestMessage)
	for size := smallestMessage; result.Carried < largestMessage; size = min(size+size/growth, largestMessage) {
		limited, cancel := context.WithTimeout(ctx, echoTimeout)
		start := time.Now()
		_, err := exchange(limited, peer, out[:size], back)
		cancel()
		if err != nil {
			result.Lost = size
			break
		}
		least = min(least, time.Since(start))
		result.Carried, result.RoundTrip = size, float64(least)/float64(time.Microsecond)
	}
	return result
}

func dial(ctx context.Context, endpoint *fabric.Endpoint, token string) (*fabric.Peer, error) {
	addr, err := fabric.ParseAddr(token)
	if err != nil {
		return nil, err
	}
	return endpoint.Connect(ctx, addr)
}
