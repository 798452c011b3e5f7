//go:build lab

package test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	// railRate is slow enough that the rails limit a stream, and not a busy host.
	railRate = "400mbit"

	// payloadProof is far more than handshakes and probes put on an idle rail.
	payloadProof = 2 * mib

	// stallLimit has room for noise, and is still far below any timeout that would
	// get a stream moving again if failover did not.
	stallLimit = 2 * time.Second
)

var bulk = lab.Workload{Sizes: []int{mib}}

// A rig is two connected processes, one on each host of a network.
type rig struct {
	*lab.Network
	t    *testing.T
	a, b *lab.Process
}

// equalRails makes a network of direct rails.
func equalRails(t *testing.T, count int) *lab.Network {
	return lab.NewNetwork(t, slices.Repeat([]string{railRate}, count)...)
}

// railsOf makes a network with a rail of each kind.
func railsOf(t *testing.T, kinds ...lab.Kind) *lab.Network {
	network := lab.NewNetwork(t)
	for rail, kind := range kinds {
		network.Add(rail, railRate, kind)
	}
	return network
}

// newRig connects a to b, both with the same settings.
func newRig(t *testing.T, network *lab.Network, env ...string) rig {
	t.Helper()
	r := rig{network, t, network.A.With(env...).Start(), network.B.With(env...).Start()}
	require.NoError(t, r.a.Connect(r.b))
	return r
}

// promptRig is newRig for a network that offers dead ends, none of which may be waited out.
func promptRig(t *testing.T, network *lab.Network, env ...string) rig {
	t.Helper()
	r := newRig(t, network, env...)
	first, active := r.a.Logged("msg=dialling")[0], r.a.Logged(`msg="path active"`)[0]
	assert.Less(t, loggedAt(t, active).Sub(loggedAt(t, first)), 900*time.Millisecond, "as slow as a resent SYN")
	return r
}

func loggedAt(t *testing.T, line string) time.Time {
	t.Helper()
	at, err := time.Parse("time="+time.RFC3339, strings.Fields(line)[0])
	require.NoError(t, err)
	return at
}

// awaitActive waits until a's active paths are on exactly these rails.
func (r rig) awaitActive(rails ...int) time.Duration {
	r.t.Helper()
	var want, got []string
	for _, rail := range rails {
		want = append(want, lab.Device(rail))
	}
	defer func() { assert.Equal(r.t, want, got, "active paths") }()
	return lab.Await(r.t, "the right paths are active", func() bool {
		got = nil
		for _, path := range r.a.ActivePaths(r.b) {
			got = append(got, path.Device)
		}
		slices.Sort(got)
		return slices.Equal(want, got)
	})
}

// awaitPayload waits until a host's kernel has sent payload on each rail.
func (r rig) awaitPayload(from lab.Host, rails ...int) {
	r.t.Helper()
	for _, rail := range rails {
		before := r.Sent(rail, from)
		lab.Await(r.t, lab.Device(rail)+" carries payload", func() bool { return r.Sent(rail, from)-before > payloadProof })
	}
}

// startStriped starts streams both ways, and waits until each uses these rails.
func (r rig) startStriped(rails ...int) duplex {
	r.t.Helper()
	streams := startDuplex(r.a, r.b, mixed)
	r.awaitPayload(r.A, rails...)
	r.awaitPayload(r.B, rails...)
	streams.advance(1) // forget any stall in starting
	return streams
}

// shares returns each of the first rails' part in the next bytes of a stream from a.
func (r rig) shares(stream *lab.Stream, bytes int64, rails int) []float64 {
	r.t.Helper()
	shares, total := make([]float64, rails), 0.0
	for rail := range rails {
		shares[rail] = -float64(r.Sent(rail, r.A))
	}
	stream.Advance(bytes)
	for rail := range rails {
		shares[rail] += float64(r.Sent(rail, r.A))
		total += shares[rail]
	}
	for rail := range rails {
		shares[rail] /= total
	}
	return shares
}

// path returns a's best path on a rail.
func (r rig) path(rail int) lab.Path {
	r.t.Helper()
	paths := r.a.Paths(r.b)
	i := slices.IndexFunc(paths, func(path lab.Path) bool { return path.Device == lab.Device(rail) })
	require.GreaterOrEqual(r.t, i, 0, "no path on rail %d in %+v", rail, paths)
	return paths[i]
}

func (r rig) awaitState(rail int, state fabric.PathState) {
	r.t.Helper()
	lab.Await(r.t, lab.Device(rail)+" is "+string(state), func() bool { return r.path(rail).State == state })
}

// finish ends the streams and closes both sides, all without an error.
func (r rig) finish(streams duplex) {
	r.t.Helper()
	streams.finish()
	closeAll(r.t, r.a, r.b)
}
