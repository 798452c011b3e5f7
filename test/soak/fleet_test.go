//go:build soak

package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/lab"
)

// A fleet is the hosts and their ranks, as the parent sees them.
type fleet struct {
	t       *testing.T
	cluster *lab.Cluster
	ranks   []*rank  // the living, host by host
	reports []report // the latest of every rank that has lived, by id
}

type rank struct {
	*lab.Process
	id, place int // a replacement has a new id, and the same place in fleet.ranks
	history   []holdings
}

func (r *rank) host() int { return r.place / *ranksPerHost }

// lasting ranks are never killed, so that a leak has time to show.
func (r *rank) lasting() bool { return r.place%*ranksPerHost == 0 }

func (r *rank) String() string { return fmt.Sprintf("rank %d on host %d", r.id, r.host()) }

func newFleet(t *testing.T) *fleet {
	f := &fleet{t: t, cluster: lab.NewCluster(t, slices.Repeat([]int{*railCount}, *hostCount)...)}
	for place := range *hostCount * *ranksPerHost {
		f.ranks = append(f.ranks, f.start(place))
	}
	return f
}

// start starts a rank, and has it converse with those in all other places.
func (f *fleet) start(place int) *rank {
	r := &rank{id: len(f.reports), place: place}
	f.reports = append(f.reports, report{})
	// Only the network is the host's own, so that its ranks can copy directly.
	// Every third may not, and takes shm's other way.
	r.Process = lab.Loopback(f.t).Under(f.cluster.Enter(r.host())...).
		With("FI_TCP_IFACE=", "FI_LOG_LEVEL=info", fmt.Sprint("FI_SHM_DISABLE_CMA=", r.id%3 == 2)).Spawn()
	r.Token = open.Run(r.Process, identity{r.id, *seed, *cores / float64(*hostCount**ranksPerHost)})
	for _, other := range f.ranks {
		if other.place != place {
			meet.Run(r.Process, contact{other.id, other.Token})
			meet.Run(other.Process, contact{r.id, r.Token})
		}
	}
	return r
}

// check fails if any rank has seen something wrong, or is stuck.
func (f *fleet) check() {
	var troubles []string
	for _, r := range f.ranks {
		latest := inspect.Run(r.Process, lab.None{})
		f.reports[r.id], r.history = latest, append(r.history, latest.Holdings)
		for _, trouble := range latest.Troubles {
			troubles = append(troubles, fmt.Sprintf("%v: %s", r, trouble))
		}
	}
	if troubles != nil {
		f.fail(strings.Join(troubles, "\n"))
	}
}

// fail ends the soak, showing what every rank waits for.
func (f *fleet) fail(why string) {
	f.t.Error(why)
	for _, r := range f.ranks {
		f.t.Logf("%v, process %v:\n%s", r, r.Process, dump.Run(r.Process, lab.None{}))
	}
	f.t.FailNow()
}

// finish has every conversation come to its end, and every endpoint close.
func (f *fleet) finish() {
	var calls []*lab.Call[lab.None]
	for _, r := range f.ranks {
		calls = append(calls, windDown.Start(r.Process, lab.None{}))
	}
	for _, call := range calls {
		if err := call.Err(); err != nil {
			f.fail(err.Error())
		}
	}
	f.check()
	for _, r := range f.ranks {
		require.NoError(f.t, leave.Start(r.Process, lab.None{}).Err(), "%v", r)
	}
}

// run runs a command in a host's network, and returns its output.
func (f *fleet) run(host int, format string, args ...any) string {
	command := fmt.Sprintf(format, args...)
	out, err := lab.Loopback(f.t).Under(f.cluster.Enter(host)...).Command(strings.Fields(command)...).CombinedOutput()
	require.NoError(f.t, err, "%s: %s", command, out)
	return string(out)
}
