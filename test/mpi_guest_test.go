//go:build rdma && rdmavm

package test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// startMPICH runs two ranks of the program that scripts/test-rdma has built beside this test, until finish.
func startMPICH(t *testing.T, providers string) (finish func()) {
	here, err := os.Getwd()
	require.NoError(t, err)
	stop := filepath.Join(t.TempDir(), "stop")
	job := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("TEST_MPICH"), "bin", "mpiexec.hydra"),
		"-launcher", "fork", "-iface", "lo", "-hosts", "127.0.0.1", "-n", "2", "./traffic", stop)
	job.Env = append(os.Environ(), "FI_PROVIDER=weft", "FI_PROVIDER_PATH="+filepath.Join(here, "plugins"), "FI_TCP_IFACE=lo",
		"WEFT_PROVIDER="+providers, "MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1")
	var out bytes.Buffer
	job.Stdout, job.Stderr = &out, os.Stderr
	require.NoError(t, job.Start())
	return func() {
		require.NoError(t, os.WriteFile(stop, nil, 0o600))
		require.NoError(t, job.Wait())
		assert.Equal(t, "2 ranks agree\n", out.String())
	}
}

func loopbackBytes(t *testing.T) int {
	text, err := os.ReadFile("/sys/class/net/lo/statistics/tx_bytes")
	require.NoError(t, err)
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	return n
}

func TestMPICHRunsOnVerbsAlone(t *testing.T) {
	before := loopbackBytes(t)
	finish := startMPICH(t, "verbs")
	awaitRDMA(t, "rxe0")
	finish()
	assert.Less(t, loopbackBytes(t)-before, mib, "only the launcher uses tcp")
}

func TestMPICHFailsOverFromVerbsToTCPAndBack(t *testing.T) {
	t.Cleanup(func() { setLink(t, 0, "up"); setLink(t, 1, "up") })
	finish := startMPICH(t, "verbs,tcp")
	awaitRDMA(t, "rxe0")

	setLink(t, 0, "down")
	setLink(t, 1, "down")
	before := loopbackBytes(t)
	lab.Await(t, "tcp carries payload", func() bool { return loopbackBytes(t)-before > 4*mib })

	setLink(t, 0, "up")
	setLink(t, 1, "up")
	awaitRDMA(t, "rxe0")
	finish()
}
