package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/launch/pmi"
	"github.com/weft-fabric/weft/internal/launch/pmix"
	"github.com/weft-fabric/weft/internal/setting"
)

const (
	hintRendezvous = "set WEFT_RENDEZVOUS to a host:port of rank 0 and WEFT_KEY to a shared secret"
	hintAlone      = "To run this process alone, set WEFT_SIZE=1"
)

// A family is a kind of launcher, known by the variables that it sets.
type family struct {
	name    string
	markers []string // any of these shows that it is there
	rank    string
	size    []string                                      // the first that is set counts
	serve   func(context.Context, Options) (store, error) // connects to its server, if it has one
	torch   bool                                          // whether MASTER_ADDR and MASTER_PORT say where rank 0 is
	hint    string                                        // another way out than a rendezvous
}

// families has those first that run inside others, and inherit their variables.
var families = []family{
	{name: "torchrun", markers: []string{"TORCHELASTIC_RUN_ID"}, rank: "RANK", size: []string{"WORLD_SIZE"}, torch: true},
	{name: "Open MPI", markers: []string{"OMPI_COMM_WORLD_RANK"}, rank: "OMPI_COMM_WORLD_RANK", size: []string{"OMPI_COMM_WORLD_SIZE"}, serve: openPMIx},
	{name: "PMI", markers: []string{"PMI_FD", "PMI_PORT"}, rank: "PMI_RANK", size: []string{"PMI_SIZE"}, serve: openPMI},
	{name: "PMIx", markers: []string{"PMIX_NAMESPACE", "PMIX_RANK"}, rank: "PMIX_RANK", size: slurmSize, serve: openPMIx},
	{name: "PMI", markers: []string{"PMI_RANK", "PMI_SIZE", "PMI_ID"}, rank: "PMI_RANK", size: []string{"PMI_SIZE"}, hint: "pass the launcher's PMI_FD or PMI_PORT on to this process"},
	{name: "torch", markers: []string{"WORLD_SIZE"}, rank: "RANK", size: []string{"WORLD_SIZE"}, torch: true},
	{name: "Kubernetes", markers: []string{"JOB_COMPLETION_INDEX"}, rank: "JOB_COMPLETION_INDEX"},
	{name: "Slurm", markers: []string{"SLURM_PROCID"}, rank: "SLURM_PROCID", size: slurmSize, hint: "start it with srun --mpi=pmi2"},
}

var slurmSize = []string{"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}

// Marks reports whether a variable would make a process take itself for a rank
// of an outer job. A launcher leaves these out of what its ranks inherit.
func Marks(variable string) bool {
	return slices.Contains([]string{"WEFT_RANK", "WEFT_SIZE", "WEFT_RENDEZVOUS"}, variable) ||
		slices.ContainsFunc(families, func(f family) bool { return variable == f.rank || slices.Contains(f.markers, variable) })
}

// Detect names the launcher that the environment shows, without reaching for it.
// The size is zero if only the launcher's server knows it.
func Detect(getenv func(string) string) (name string, size int, found bool) {
	env := environment(getenv)
	f := env.family()
	size, _ = env.number(env.first(append([]string{"WEFT_SIZE"}, f.size...))) // Open reports a bad one
	if env.get("WEFT_RENDEZVOUS") != "" {
		return "rendezvous", size, true
	}
	return f.name, size, f.name != ""
}

// Open finds this process's place. With no sign of a launcher it is a job of one.
// A launcher that shows but cannot be reached is an error.
func Open(ctx context.Context, o Options) (*Launcher, error) {
	env := environment(o.Getenv)
	f := env.family()
	explicit := o.Rank != nil || o.Rendezvous != ""
	switch {
	case !explicit && (o.Size == 1 || o.Size == 0 && f.name == ""):
		return &Launcher{Name: "no launcher", Size: 1, Bootstrap: singleRank{}}, nil
	case explicit || f.serve == nil:
		return f.openRendezvous(env, o)
	}
	s, err := f.serve(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("%s is set, but the launcher is out of reach: %w. Mend that, or %s. %s", env.first(f.markers), err, hintRendezvous, hintAlone)
	}
	return openStore(ctx, f.name, s, o)
}

func openPMI(ctx context.Context, o Options) (store, error) {
	env := environment(o.Getenv)
	if env.get("PMI_FD") == "" {
		id, err := env.number("PMI_ID")
		if err != nil {
			return nil, err
		}
		return pmi.Dial(ctx, env.get("PMI_PORT"), id)
	}
	fd, errFD := env.number("PMI_FD")
	rank, errRank := env.number("PMI_RANK")
	size, errSize := env.number("PMI_SIZE")
	if err := cmp.Or(errFD, errRank, errSize, checkRankAndSize(rank, size)); err != nil {
		return nil, err
	}
	return pmi.Inherit(ctx, fd, rank, size)
}

func openPMIx(ctx context.Context, o Options) (store, error) {
	// Left to itself, libpmix would make this process a job of one.
	if environment(o.Getenv).get("PMIX_NAMESPACE") == "" {
		return nil, errors.New("PMIX_NAMESPACE is not set: pass the launcher's PMIX_ variables on to this process")
	}
	return pmix.Open(ctx, cmp.Or(o.PMIxLibrary, pmix.DefaultLibrary))
}

func (f family) openRendezvous(env environment, o Options) (*Launcher, error) {
	rank, size, err := f.rankAndSize(env, o)
	if err != nil {
		return nil, err
	}
	l := &Launcher{Name: "no launcher", Rank: rank, Size: size, Bootstrap: singleRank{}}
	if size == 1 {
		return l, nil
	}
	address := o.Rendezvous
	if address == "" && f.torch {
		address, err = torchAddress(env)
		if err != nil {
			return nil, err
		}
	}
	if address == "" {
		hint := hintRendezvous
		if f.hint != "" {
			hint = f.hint + ", or " + hint
		}
		by := cmp.Or(env.first(f.markers), "WEFT_RANK")
		return nil, fmt.Errorf("by %s this is rank %d of %d, but there is no PMI server or rendezvous to find the others at: %s. %s", by, rank, size, hint, hintAlone)
	}
	at, err := newMeetingPoint(address, o.Fabric)
	l.Name, l.Port = "the rendezvous at "+address, at.port
	l.Bootstrap = &rendezvous{at: at, hasSpare: o.Rendezvous == "", rank: rank, size: size}
	return l, err
}

// rankAndSize takes those from the user, and else from the launcher.
func (f family) rankAndSize(env environment, o Options) (rank, size int, err error) {
	switch variable := env.first(f.size); {
	case o.Size != 0:
		size = o.Size
	case variable != "":
		size, err = env.number(variable)
	default:
		err = fmt.Errorf("%s is set, but nothing says how many ranks there are: set WEFT_SIZE. %s", cmp.Or(env.first(f.markers), "WEFT_RANK or WEFT_RENDEZVOUS"), hintAlone)
	}
	switch {
	case err != nil:
	case o.Rank != nil:
		rank = *o.Rank
	case size == 1:
	case f.rank != "":
		rank, err = env.number(f.rank)
	default:
		err = fmt.Errorf("the job has %d ranks, but nothing says which this is: set WEFT_RANK, or use a launcher", size)
	}
	return rank, size, cmp.Or(err, checkRankAndSize(rank, size))
}

func checkRankAndSize(rank, size int) error {
	switch {
	case size < 1 || size > MaxSize:
		return fmt.Errorf("a job has from 1 to %d ranks, not %d", MaxSize, size)
	case rank < 0 || rank >= size:
		return fmt.Errorf("a job of %d has no rank %d: ranks count from 0", size, rank)
	}
	return nil
}

// torchAddress is one port past torch's own store. It is empty if there is none.
func torchAddress(env environment) (string, error) {
	host := strings.Trim(env.get("MASTER_ADDR"), "[]")
	if host == "" {
		return "", nil
	}
	port, err := env.number("MASTER_PORT")
	if err == nil && port >= math.MaxUint16 {
		err = fmt.Errorf("MASTER_PORT=%d leaves no port above it for the rendezvous: lower it, or %s", port, hintRendezvous)
	}
	return net.JoinHostPort(host, strconv.Itoa(port+1)), err
}

type environment func(string) string

func (e environment) get(variable string) string { return setting.Tidy(e(variable)) }

// family is zero if no launcher shows.
func (e environment) family() family {
	for _, f := range families {
		if e.first(f.markers) != "" {
			return f
		}
	}
	return family{}
}

// first names the first of the variables that is set.
func (e environment) first(variables []string) string {
	for _, variable := range variables {
		if e.get(variable) != "" {
			return variable
		}
	}
	return ""
}

func (e environment) number(variable string) (int, error) {
	text := e.get(variable)
	if text == "" {
		return 0, errors.New(variable + " is not set, though the launcher's other variables are")
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%s=%.40q is not a whole number", variable, text)
	}
	return int(n), nil
}
