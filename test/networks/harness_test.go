//go:build lab

package networks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

func TestMain(m *testing.M) {
	lab.Serve()
	os.Exit(m.Run())
}

const (
	masterPort     = 29500
	rendezvousPort = masterPort + 1
	mib            = 1 << 20
	key            = "WEFT_KEY=a key for the lab"

	// prompt has room for a busy host, and is well short of any timeout that would hide a fault.
	prompt = 4 * time.Second
)

// A site is a layout and its test.
type site struct {
	*lab.Layout
	t *testing.T
}

func newSite(t *testing.T, hosts int) site { return site{lab.NewLayout(t, hosts), t} }

// control shows that plain TCP gets from a host to rank 0's, at the rendezvous port.
func (s site) control(from lab.Host, master string, zero lab.Host) {
	s.t.Helper()
	require.True(s.t, s.PlainTCP(from, net.JoinHostPort(master, fmt.Sprint(rendezvousPort)), zero, rendezvousPort), "plain TCP does not connect")
}

// asRank gives a host the variables that torchrun would.
func asRank(h lab.Host, master string, rank, size int) lab.Host {
	return h.With(key, "TORCHELASTIC_RUN_ID=lab", "MASTER_ADDR="+master, fmt.Sprint("MASTER_PORT=", masterPort), fmt.Sprint("RANK=", rank), fmt.Sprint("WORLD_SIZE=", size))
}

func startJob(master string, hosts ...lab.Host) (ranks []*lab.Call[report]) {
	for rank, h := range hosts {
		ranks = append(ranks, exchange.Start(asRank(h, master, rank, len(hosts)).Spawn(), lab.None{}))
	}
	return ranks
}

// runJob has a rank on each of the hosts, and all must join promptly and finish.
func (s site) runJob(master string, hosts ...lab.Host) []report {
	s.t.Helper()
	return s.finish(startJob(master, hosts...)...)
}

func (s site) finish(ranks ...*lab.Call[report]) (reports []report) {
	s.t.Helper()
	for rank, call := range ranks {
		reports = append(reports, call.Wait())
		require.Less(s.t, reports[rank].Joined, prompt, "rank %d", rank)
	}
	return reports
}

type report struct {
	Joined time.Duration
	Paths  [][]lab.Path // by rank
}

// carriers names the local devices that carried payload to a rank.
func (r report) carriers(rank int) (devices []string) {
	for _, path := range r.Paths[rank] {
		if path.BytesSent >= mib {
			devices = append(devices, path.Device)
		}
	}
	return devices
}

const payloadSize = 8 * mib

func payload(from, to int) []byte {
	return bytes.Repeat([]byte{byte(from), byte(to), 'w', 'f'}, payloadSize/4)
}

// exchange sends a checked message from each rank to each other. A receiver does not know who is
// next, so the sender alone has cause to connect.
var exchange = lab.NewRole("exchange", func(ctx context.Context, _ *lab.Rank, _ lab.None) (r report, err error) {
	start := time.Now()
	world, err := job.Join(ctx, job.Config{})
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, world.Close()) }()
	r.Joined, r.Paths = time.Since(start), make([][]lab.Path, world.Size())
	me, got := world.Rank(), make([]byte, payloadSize)
	for other := range world.Size() {
		if other < me {
			status, err := world.PostMatch(job.Match{From: job.AnySource}, got).Wait(ctx)
			if err != nil || !bytes.Equal(got, payload(status.From, me)) {
				return r, errors.Join(err, errors.New("the first message is wrong"))
			}
		}
	}
	for other := range world.Size() {
		if other > me {
			if err := world.Send(ctx, other, 0, payload(me, other)); err != nil {
				return r, err
			}
		}
	}
	for other := range world.Size() {
		if err := answer(ctx, world, other, got); err != nil {
			return r, err
		}
	}
	for other := range world.Size() {
		peer, _ := world.Peer(other)
		for _, path := range peer.Paths() {
			r.Paths[other] = append(r.Paths[other], lab.PathOf(path))
		}
	}
	return r, world.Barrier(ctx)
})

// answer is the message back, from the higher rank of two.
func answer(ctx context.Context, world *job.Group, other int, got []byte) error {
	const tag fabric.Tag = 1
	me := world.Rank()
	if other <= me {
		if other == me {
			return nil
		}
		return world.Send(ctx, other, tag, payload(me, other))
	}
	_, err := world.Recv(ctx, other, tag, got)
	if err == nil && !bytes.Equal(got, payload(other, me)) {
		err = errors.New("the answer is wrong")
	}
	return err
}

// byToken connects two endpoints with no job, and sends checked messages both ways.
func (s site) byToken(client, server lab.Host) (a, b *lab.Process) {
	s.t.Helper()
	a, b = client.Start(), server.Start()
	require.NoError(s.t, a.Connect(b))
	converse(a, b)
	return a, b
}

func converse(a, b *lab.Process) {
	w := lab.Workload{Sizes: []int{8, 4 << 10, mib}, Count: 30}
	lab.StartStream(a, b, w).Finish()
	lab.StartStream(b, a, w).Finish()
}

// lan is two hosts on one cable, at 198.18.0.1 and 198.18.0.2.
func lan(t *testing.T) (s site, a, b lab.Host) {
	s = newSite(t, 2)
	s.Cable(s.Hosts[0], "eth0 198.18.0.1/24", s.Hosts[1], "eth0 198.18.0.2/24")
	return s, s.Hosts[0], s.Hosts[1]
}

// filter adds a rule for what comes in to a host.
func (s site) filter(h lab.Host, rule string) {
	s.t.Helper()
	s.Run(h, `nft 'add table inet filter; add chain inet filter in { type filter hook input priority 0; }; add rule inet filter in %s'`, rule)
}

// filtered counts the packets that the rules with a counter have met.
func (s site) filtered(h lab.Host) (packets int) {
	s.t.Helper()
	_, err := fmt.Sscan(s.Run(h, `nft list table inet filter | sed -n 's/.*counter packets \([0-9]*\).*/\1/p'`), &packets)
	require.NoError(s.t, err)
	return packets
}

func (s site) sent(h lab.Host, device string) (n int) {
	s.t.Helper()
	_, err := fmt.Sscan(s.Run(h, "cat /sys/class/net/%s/statistics/tx_bytes", device), &n)
	require.NoError(s.t, err)
	return n
}
