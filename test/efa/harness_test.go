//go:build efa

package efa

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestMain(m *testing.M) {
	efatest.Init()
	lab.Serve()
	serveConformance()
	os.Exit(m.Run())
}

var seed = flag.Uint64("seed", 1, "seed for the stand-in's reordering")

const (
	kib = 1 << 10
	mib = 1 << 20

	// grace is how long after a timeout its effect still counts as in time.
	grace = 3 * time.Second

	onlyEFA   = "FI_PROVIDER=efa"
	byDefault = "FI_PROVIDER="
)

// mixed straddles each size at which a message changes its way of travelling.
var mixed = lab.Workload{Sizes: []int{0, 1, 8, 8, 33, kib, 8*kib - 1, 8 * kib, 8*kib + 1, 64*kib + 1, 256*kib - 1, 256 * kib, mib + 3}}

func counted(w lab.Workload, count int) lab.Workload {
	w.Count = count
	return w
}

func peerTimeout(d time.Duration) string { return "WEFT_PEER_TIMEOUT=" + d.String() }

func newNetwork(t *testing.T, profile efatest.Profile) *efatest.Network {
	return efatest.New(t, efatest.Options{Profile: profile, Seed: *seed})
}

// onProfiles runs a test on a network of each profile, or of all if none is named.
func onProfiles(t *testing.T, test func(*testing.T, efatest.Profile), profiles ...efatest.Profile) {
	t.Parallel()
	if profiles == nil {
		profiles = efatest.Profiles
	}
	for _, profile := range profiles {
		t.Run(profile.Name, func(t *testing.T) {
			t.Parallel()
			test(t, profile)
		})
	}
}

// extremes are the devices with nothing and with everything.
var extremes = []efatest.Profile{efatest.Gen0, efatest.Gen2}

// A node is an instance, whose processes share memory only with each other.
type node struct {
	*efatest.Instance
	lab.Host
}

func newNode(t *testing.T, network *efatest.Network, devices int, env ...string) node {
	instance := network.AddInstance(devices)
	return node{instance, lab.Loopback(t).With(instance.Env()...).With("WEFT_SHM_DIR=" + t.TempDir()).With(env...)}
}

// A pair is a process on each of two nodes.
type pair struct {
	t           *testing.T
	here, there node
	a, b        *lab.Process
}

func newPair(t *testing.T, profile efatest.Profile, devices int, env ...string) pair {
	network := newNetwork(t, profile)
	p := pair{t: t, here: newNode(t, network, devices, env...), there: newNode(t, network, devices, env...)}
	p.a, p.b = p.here.Start(), p.there.Start()
	return p
}

// connectedPair returns once every device carries traffic.
func connectedPair(t *testing.T, profile efatest.Profile, devices int, env ...string) pair {
	t.Helper()
	p := newPair(t, profile, devices, env...)
	require.NoError(t, p.a.Connect(p.b))
	p.awaitActiveDevices(names(p.here.Devices...)...)
	return p
}

func names(devices ...*efatest.Device) (names []string) {
	for _, d := range devices {
		names = append(names, d.Name)
	}
	return names
}

// activeDevices lists the devices that carry a's traffic to b.
func activeDevices(a, b *lab.Process) (devices []string) {
	for _, path := range a.ActivePaths(b) {
		devices = append(devices, path.Device)
	}
	slices.Sort(devices)
	return slices.Compact(devices)
}

func (p pair) awaitActiveDevices(want ...string) {
	p.t.Helper()
	lab.Await(p.t, fmt.Sprint("the active devices are ", want), func() bool { return slices.Equal(activeDevices(p.a, p.b), want) })
}

// awaitPayload waits until each device, by its own count, has moved more than
// heartbeats could.
func (p pair) awaitPayload(devices ...*efatest.Device) {
	p.t.Helper()
	for _, d := range devices {
		before := d.Counters().Bytes
		lab.Await(p.t, d.Name+" carries payload", func() bool { return d.Counters().Bytes-before > mib })
	}
}

// duplex is a stream in each direction.
type duplex struct{ out, back *lab.Stream }

func (p pair) startDuplex(w lab.Workload) duplex {
	return duplex{lab.StartStream(p.a, p.b, w), lab.StartStream(p.b, p.a, w)}
}

func (d duplex) advance(bytes int64) {
	d.out.Advance(bytes)
	d.back.Advance(bytes)
}

func (d duplex) finish() {
	d.out.Finish()
	d.back.Finish()
}

// converse checks that messages of every size pass both ways.
func (p pair) converse() { p.startDuplex(counted(mixed, 40)).finish() }

// close also requires that nothing is left on any device.
func (p pair) close() {
	p.t.Helper()
	require.NoError(p.t, p.a.Close())
	require.NoError(p.t, p.b.Close())
	requireNothingLeft(p.t, p.here.Instance, p.there.Instance)
	p.a.Exit() // rather than be killed, so that coverage is recorded
	p.b.Exit()
}

func requireNothingLeft(t *testing.T, instances ...*efatest.Instance) {
	t.Helper()
	for _, instance := range instances {
		for _, d := range instance.Devices {
			count := d.Counters()
			require.Zero(t, count.QueuePairs+count.Handles+count.Regions, "%s still has %+v", d.Name, count)
		}
	}
}

// tryOpen is for an Open that should fail.
var tryOpen = lab.NewTask("try to open", func(context.Context, *lab.Rank, lab.None) error {
	endpoint, err := fabric.Open(fabric.Config{})
	if err != nil {
		return err
	}
	return endpoint.Close()
})

func openError(host lab.Host) error {
	p := host.Spawn()
	defer p.Exit()
	return tryOpen.Start(p, lab.None{}).Err()
}

// receiveOne waits for a message that nobody sends.
var receiveOne = lab.NewTask("receive one", func(ctx context.Context, r *lab.Rank, token string) error {
	request := r.Peer(token).PostRecv(0, nil)
	r.Step()
	_, err := request.Wait(ctx)
	return err
})
