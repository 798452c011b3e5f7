package test

import (
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestMain(m *testing.M) {
	inspectAfterExec()
	lab.Serve()
	os.Exit(m.Run())
}

const (
	kib = 1 << 10
	mib = 1 << 20

	// grace is how long after a timeout its effect still counts as in time.
	grace = 2 * time.Second
)

// mixed straddles each size at which a message changes its way of travelling.
var mixed = lab.Workload{Sizes: []int{
	0, 1, 8, 8, 31, 32, 33, 100, kib, 4*kib - 1, 4 * kib, 4*kib + 1, 8*kib + 1, 16*kib + 1, 32*kib + 1,
	64*kib - 1, 64 * kib, 64*kib + 1, 300_001, mib + 3,
}}

func counted(w lab.Workload, count int) lab.Workload {
	w.Count = count
	return w
}

// fullOr chooses between a figure for the lab and a brief one for everywhere else.
func fullOr[N int | time.Duration](full, brief N) N {
	if inFull {
		return full
	}
	return brief
}

// A medium is a way for two processes on this host to talk.
type medium struct {
	name, provider string
	env            []string
}

var (
	shm        = medium{"shm", "shm", nil}
	shmTwoCopy = medium{"shm-two-copy", "shm", []string{"FI_SHM_DISABLE_CMA=1"}}
	tcp        = medium{"tcp", "tcp", nil}

	// shmByPort has tcp only to learn who is at a host:port address.
	shmByPort = medium{"shm", "shm,tcp", nil}
)

func (m medium) host(t *testing.T) lab.Host {
	return lab.Loopback(t).With("FI_PROVIDER=" + m.provider).With(m.env...)
}

// onMedia runs a test on each of the media, or on all if none is named.
func onMedia(t *testing.T, test func(*testing.T, lab.Host), media ...medium) {
	t.Parallel()
	if media == nil {
		media = []medium{shm, shmTwoCopy, tcp}
	}
	for _, m := range media {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			test(t, m.host(t))
		})
	}
}

// between puts both sides of a check on one host.
func between(check func(t *testing.T, first, second lab.Host)) func(*testing.T, lab.Host) {
	return func(t *testing.T, host lab.Host) { check(t, host, host) }
}

// skipOutsideCI excuses a host that cannot run a test. CI has no such excuse.
func skipOutsideCI(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

func peerTimeout(d time.Duration) string { return "WEFT_PEER_TIMEOUT=" + d.String() }

// connected starts a process on each host, and connects the first to the second.
func connected(t *testing.T, first, second lab.Host) (a, b *lab.Process) {
	t.Helper()
	a, b = first.Start(), second.Start()
	require.NoError(t, a.Connect(b))
	return a, b
}

// duplex is a stream in each direction.
type duplex struct{ out, back *lab.Stream }

func startDuplex(a, b *lab.Process, w lab.Workload) duplex {
	return duplex{lab.StartStream(a, b, w), lab.StartStream(b, a, w)}
}

// advance waits until both streams have moved, and returns the longer stall.
func (d duplex) advance(bytes int64) time.Duration {
	return max(d.out.Advance(bytes), d.back.Advance(bytes))
}

func (d duplex) finish() {
	d.out.Finish()
	d.back.Finish()
}

// converse checks that messages of every size pass both ways.
func converse(a, b *lab.Process) { startDuplex(a, b, counted(mixed, 100)).finish() }

// carriers lists the providers that carry a's traffic to b.
func carriers(a, b *lab.Process) []string {
	var providers []string
	for _, path := range a.ActivePaths(b) {
		providers = append(providers, path.Provider)
	}
	return slices.Compact(providers)
}

// shortName is what errors call a process's endpoint.
func shortName(t *testing.T, p *lab.Process) string {
	t.Helper()
	addr, err := fabric.ParseAddr(p.Token)
	require.NoError(t, err)
	return addr.String()
}

func closeAll(t *testing.T, processes ...*lab.Process) {
	t.Helper()
	for _, p := range processes {
		require.NoError(t, p.Close())
	}
}

var seed = flag.Uint64("seed", 1, "seed for the moments at which faults strike")

// dice choose the moments of faults.
type dice struct{ *rand.Rand }

func newDice(t *testing.T) dice {
	t.Logf("-seed %d", *seed)
	return dice{rand.New(rand.NewPCG(*seed, 0))}
}

// dawdle lets a random time up to limit pass.
func (d dice) dawdle(limit time.Duration) { time.Sleep(time.Duration(d.Int64N(int64(limit)))) }
