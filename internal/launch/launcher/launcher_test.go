package launcher

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/pmi"
)

func getenvOf(settings string) func(string) string {
	return func(variable string) string {
		for setting := range strings.FieldsSeq(settings) {
			if value, found := strings.CutPrefix(setting, variable+"="); found {
				return value
			}
		}
		return ""
	}
}

func TestOpenFindsItsPlace(t *testing.T) {
	const slurm = " SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=4"
	for _, c := range []struct {
		env        string
		options    Options
		rank, size int
		name       string
	}{
		{"", Options{}, 0, 1, "no launcher"},
		{"RANK=3 SLURM_JOB_ID=7", Options{}, 0, 1, "no launcher"},
		{"SLURM_PROCID=0 SLURM_NTASKS=1", Options{}, 0, 1, "no launcher"},
		{"PMI_FD=99" + slurm, Options{Size: 1}, 0, 1, "no launcher"},
		{slurm, Options{Rendezvous: "n0:7000"}, 1, 4, "the rendezvous at n0:7000"},
		{"JOB_COMPLETION_INDEX=2", Options{Size: 3, Rendezvous: "job-0.ranks:7000"}, 2, 3, "the rendezvous at job-0.ranks:7000"},
		{"TORCHELASTIC_RUN_ID=x RANK=5 WORLD_SIZE=6 MASTER_ADDR=n0 MASTER_PORT=29500 PMI_FD=99" + slurm, Options{}, 5, 6, "the rendezvous at n0:29501"},
		{"RANK=1 WORLD_SIZE=2 MASTER_ADDR=fd00::1 MASTER_PORT=29500", Options{}, 1, 2, "the rendezvous at [fd00::1]:29501"},
		{slurm, Options{Rank: new(6), Size: 7, Rendezvous: "n0:1"}, 6, 7, "the rendezvous at n0:1"},
	} {
		c.options.Getenv, c.options.Fabric = getenvOf(c.env), fabric.Config{Key: "k"}
		l, err := Open(t.Context(), c.options)
		require.NoError(t, err, c.env)
		assert.Equal(t, Launcher{Name: c.name, Rank: c.rank, Size: c.size, Port: l.Port, Bootstrap: l.Bootstrap}, *l, c.env)
	}
}

func TestSignsOfALauncherNeverMakeAJobOfOne(t *testing.T) {
	for env, want := range map[string]string{
		"SLURM_PROCID=0 SLURM_NTASKS=4":                            "srun --mpi=pmi2",
		"SLURM_PROCID=0":                                           "set WEFT_SIZE",
		"SLURM_PROCID=4 SLURM_NTASKS=4":                            "a job of 4 has no rank 4",
		"SLURM_PROCID=x SLURM_NTASKS=4":                            `SLURM_PROCID="x" is not a whole number`,
		"PMI_RANK=0 PMI_SIZE=2":                                    "PMI_FD or PMI_PORT",
		"PMI_FD=9999 PMI_RANK=0 PMI_SIZE=2":                        "descriptor 9999 is not a socket from the launcher",
		"PMI_FD=9999 PMI_RANK=0":                                   "PMI_SIZE is not set",
		"PMI_PORT=127.0.0.1:0":                                     "PMI_ID is not set",
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2":            "PMIX_NAMESPACE is not set",
		"JOB_COMPLETION_INDEX=0":                                   "set WEFT_SIZE",
		"WORLD_SIZE=2":                                             "RANK is not set",
		"RANK=0 WORLD_SIZE=2":                                      "set WEFT_RENDEZVOUS",
		"RANK=0 WORLD_SIZE=99999999":                               "from 1 to 65536 ranks",
		"RANK=0 WORLD_SIZE=2 MASTER_ADDR=n0 MASTER_PORT=29500":     "set WEFT_KEY",
		"RANK=0 WORLD_SIZE=2 MASTER_ADDR=n0 MASTER_PORT=65535":     "leaves no port above it",
		"TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=2 MASTER_ADDR=n0": "MASTER_PORT is not set",
	} {
		_, err := Open(t.Context(), Options{Getenv: getenvOf(env)})
		assert.ErrorContains(t, err, want, env)
		_, _, found := Detect(getenvOf(env))
		assert.True(t, found, env)
	}
}

func TestARendezvousMustBeAHostAndPort(t *testing.T) {
	for _, address := range []string{"n0", ":7000", "n0:0", "n0:x", "fd00::1:7000", "weft1:" + strings.Repeat("S", 80)} {
		_, err := Open(t.Context(), Options{Getenv: getenvOf(""), Rank: new(0), Size: 2, Rendezvous: address})
		assert.ErrorContains(t, err, "must be host:port", address)
		assert.NotContains(t, err.Error(), "SSS")
	}
}

func TestSeal(t *testing.T) {
	const value = "any text + = \n"
	seals := []seal{newSeal(""), newSeal("one"), newSeal("another")}
	for i, writer := range seals {
		word := writer.close("here", value)
		assert.Regexp(t, `^[\w-]+$`, word)
		assert.Equal(t, i == 0, strings.Contains(word, seals[0].close("here", value)[1:9]), "only a key hides it")
		for j, reader := range seals {
			if got, err := reader.open("here", word); i == j {
				assert.Equal(t, value, got)
			} else {
				assert.ErrorContains(t, err, "the same WEFT_KEY")
			}
		}
	}
	_, err := seals[1].open("there", seals[1].close("here", value))
	assert.Error(t, err, "a value was moved")
}

func TestFormatRanks(t *testing.T) {
	assert.Equal(t, "rank 3", FormatRanks([]int{3}))
	assert.Equal(t, "ranks 1, 4-7, 9", FormatRanks([]int{1, 4, 5, 6, 7, 9}))
	var even []int
	for rank := range 500 {
		even = append(even, 2*rank)
	}
	assert.Regexp(t, `^ranks 0, 2, .*, 30 and 484 more$`, FormatRanks(even))
}

// alteredStore is a launcher whose answers somebody has changed on their way.
type alteredStore struct{ store }

func (alteredStore) Parent(context.Context) (string, error) { return "a stranger's port", nil }
func (alteredStore) Close(context.Context) error            { return nil }

func TestAParentThatTheEnvironmentDoesNotVouchForIsRefused(t *testing.T) {
	for _, env := range []string{"", pmi.ParentVariable + "=" + pmi.ParentDigest("")} {
		_, err := openStore(t.Context(), "PMI", alteredStore{}, Options{Getenv: getenvOf(env)})
		assert.ErrorContains(t, err, "names a parent job that PMI_PARENT_DIGEST does not")
	}
}
