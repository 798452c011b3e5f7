//go:build soak

package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A fleet is the hosts and their ranks, as the parent sees them.
type fleet struct {
	t       *testing.T
	cluster *lab.Cluster
	mpi     *mpiJob
	ranks   []*rank  // the living, host by host
	reports []report // the latest of every rank that has lived, by id
}

type rank struct {
	*lab.Process
	id, slot int // a replacement has a new id, and the same slot in fleet.ranks
	history  []resources
}

func (r *rank) host() int { return r.slot / *ranksPerHost }

// permanent ranks are never killed, so that a leak has time to show.
func (r *rank) permanent() bool { return r.slot%*ranksPerHost == 0 }

func (r *rank) String() string { return fmt.Sprintf("rank %d on host %d", r.id, r.host()) }

func newFleet(t *testing.T) *fleet {
	f := &fleet{t: t, cluster: lab.NewCluster(t, slices.Repeat([]int{*railCount}, *hostCount)...)}
	f.mpi = startMPI(t, f.cluster)
	for slot := range *hostCount * *ranksPerHost {
		f.ranks = append(f.ranks, f.start(slot))
	}
	return f
}

// start starts a rank, and has it converse with those in all other slots.
func (f *fleet) start(slot int) *rank {
	r := &rank{id: len(f.reports), slot: slot}
	f.reports = append(f.reports, report{})
	// Every third may not copy directly, and takes shm's other way.
	r.Process = f.spawn(r.host(), r.id, fmt.Sprint("FI_SHM_DISABLE_CMA=", r.id%3 == 2))
	for _, other := range f.ranks {
		if other.slot != slot {
			remote := other.host() != r.host()
			addPeer.Run(r.Process, peerAddress{other.id, other.Token, remote})
			addPeer.Run(other.Process, peerAddress{r.id, r.Token, remote})
		}
	}
	return r
}

// spawn starts a process with an endpoint. Only the network is the host's own, so that
// its processes can copy directly.
func (f *fleet) spawn(host, id int, env ...string) *lab.Process {
	p := lab.Loopback(f.t).Under(f.cluster.Enter(host)...).With("FI_TCP_IFACE=", "FI_LOG_LEVEL=info",
		fmt.Sprint("WEFT_PEER_TIMEOUT=", peerTimeout), fmt.Sprint("WEFT_UNMATCHED_BUDGET=", unmatchedBudget)).With(env...).Spawn()
	p.Token = open.Run(p, identity{id, *seed, *cores / float64(*hostCount**ranksPerHost)})
	return p
}

// check fails if any rank has seen something wrong, or is stuck.
func (f *fleet) check() {
	var failures []string
	for _, r := range f.ranks {
		latest := inspect.Run(r.Process, lab.None{})
		f.reports[r.id], r.history = latest, append(r.history, latest.Resources)
		for _, failure := range latest.Failures {
			failures = append(failures, fmt.Sprintf("%v: %s", r, failure))
		}
	}
	if failures != nil {
		f.fail(strings.Join(failures, "\n"))
	}
	f.mpi.check()
}

// fail ends the soak, showing what every rank waits for.
func (f *fleet) fail(why string) {
	f.t.Error(why)
	for _, r := range f.ranks {
		r.Resume()
		f.t.Logf("%v, process %v:\n%s", r, r.Process, dump.Run(r.Process, lab.None{}))
	}
	f.t.FailNow()
}

// await waits for calls, and ends the soak if one fails.
func (f *fleet) await(calls ...*lab.Call[lab.None]) {
	for _, call := range calls {
		if err := call.Err(); err != nil {
			f.fail(err.Error())
		}
	}
}

// finish has every conversation and the MPI job come to an end, and every endpoint close.
func (f *fleet) finish() {
	var calls []*lab.Call[lab.None]
	for _, r := range f.ranks {
		calls = append(calls, endConversations.Start(r.Process, lab.None{}))
	}
	f.await(calls...)
	f.check()
	f.mpi.finish()
	for _, r := range f.ranks {
		require.NoError(f.t, closeEndpoint.Start(r.Process, lab.None{}).Err(), "%v", r)
	}
}

// run runs a command in a host's network, and returns its output.
func (f *fleet) run(host int, format string, args ...any) string {
	command := fmt.Sprintf(format, args...)
	out, err := lab.Loopback(f.t).Under(f.cluster.Enter(host)...).Command(strings.Fields(command)...).CombinedOutput()
	require.NoError(f.t, err, "%s: %s", command, out)
	return string(out)
}
