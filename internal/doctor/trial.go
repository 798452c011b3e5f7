package doctor

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// Long enough for TCP to resend a lost packet several times.
	silence = 4 * time.Second

	// Messages grow by a sixteenth at a time, so each is one packet until it
	// outgrows the MTU, and the first to be lost shows what the path carries.
	smallestMessage, largestMessage, growth = 256, 64 << 10, 16
)

// A Trial is a dial from one rail to another, and then echoes of growing size.
type Trial struct {
	Connected bool    `json:"connected"`
	Problem   string  `json:"problem,omitempty"`       // why not
	Carried   int     `json:"carried,omitempty"`       // the largest message that came back
	Lost      int     `json:"lost,omitempty"`          // the size of the one that did not
	RoundTrip float64 `json:"round_trip_us,omitempty"` // the least
}

// Works reports whether messages of every size came back.
func (t Trial) Works() bool { return t.Connected && t.Lost == 0 }

// A testBench holds endpoints that have one rail each, so that a connection
// between two of them can take only one path.
type testBench struct {
	endpoints []*fabric.Endpoint
	echoes    sync.WaitGroup
}

// A listener must keep to the ports that the settings allow, and so test the
// firewall. A dialler should not use them up.
var anyPort = fabric.Config{TCPPortLow: 1024, TCPPortHigh: math.MaxUint16}

func (b *testBench) open(rail Rail, config fabric.Config) (*fabric.Endpoint, error) {
	config.Provider, config.Rails, config.PeerTimeout = rail.Provider, []string{rail.Device}, silence
	if rail.isTCP() {
		config.Rails[0] = rail.Subnet.Addr().String()
	}
	config.Logger = slog.New(slog.DiscardHandler) // failures are expected
	endpoint, err := fabric.Open(config)
	if err == nil {
		b.endpoints = append(b.endpoints, endpoint)
	}
	return endpoint, err
}

// serve echoes whatever arrives on the rail, until the bench is closed.
func (b *testBench) serve(rail Rail) (token string, err error) {
	endpoint, err := b.open(rail, fabric.Config{})
	if err != nil {
		return "", err
	}
	b.echoes.Go(func() {
		for {
			peer, err := endpoint.Accept(context.Background())
			if err != nil {
				return
			}
			b.echoes.Go(func() { echo(peer) })
		}
	})
	return endpoint.Addr().Token(), nil
}

func echo(peer *fabric.Peer) {
	for buf := make([]byte, largestMessage); ; {
		status, err := peer.Recv(context.Background(), 0, buf)
		if err != nil || peer.Send(context.Background(), 0, buf[:status.Len]) != nil {
			return
		}
	}
}

func (b *testBench) close() {
	for _, endpoint := range b.endpoints {
		b.echoes.Go(func() { _ = endpoint.Close() }) // what it could not deliver is in a trial already
	}
	b.echoes.Wait()
}

func try(ctx context.Context, endpoint *fabric.Endpoint, token string) Trial {
	peer, err := dial(ctx, endpoint, token)
	if err != nil {
		// With one path, the error ends with its name in brackets and then what happened on it.
		reasons := strings.Split(err.Error(), "): ")
		return Trial{Problem: reasons[len(reasons)-1]}
	}
	trial := Trial{Connected: true}
	least := silence
	out, back := make([]byte, largestMessage), make([]byte, largestMessage)
	for size := smallestMessage; trial.Carried < largestMessage; size = min(size+size/growth, largestMessage) {
		patient, cancel := context.WithTimeout(ctx, silence)
		start := time.Now()
		_, err := exchange(patient, peer, out[:size], back)
		cancel()
		if err != nil {
			trial.Lost = size
			break
		}
		least = min(least, time.Since(start))
		trial.Carried, trial.RoundTrip = size, float64(least)/float64(time.Microsecond)
	}
	return trial
}

func dial(ctx context.Context, endpoint *fabric.Endpoint, token string) (*fabric.Peer, error) {
	addr, err := fabric.ParseAddr(token)
	if err != nil {
		return nil, err
	}
	peer, err := endpoint.Connect(ctx, addr)
	if op, ok := errors.AsType[*fabric.OpError](err); ok {
		err = op.Err
	}
	return peer, err
}
