//go:build efa

package efa

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/efatest"
)

// The command is built as it ships, and knows nothing of the stand-in.
func TestTheCommandFindsAndUsesEFA(t *testing.T) {
	t.Parallel()
	weft := filepath.Join(t.TempDir(), "weft")
	out, err := exec.Command("go", "build", "-o", weft, "github.com/weft-fabric/weft/cmd/weft").CombinedOutput()
	require.NoError(t, err, string(out))
	instance := newNetwork(t, efatest.Gen2).AddInstance(2)
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), weft, args...)
		cmd.Env = append(instance.Env(), onlyEFA, "FI_EFA_ENABLE_SHM_TRANSFER=0", "FI_TCP_IFACE=lo")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, string(out))
		return string(out)
	}

	info := run("info", "-p", "efa")
	for _, want := range []string{"efa_0", "efa_1", "fe80::", "has not run on hardware", "weft survey --listen"} {
		assert.Contains(t, info, want)
	}
	run("bench", "bw", "--size", "8,1M", "--iters", "4", "--window", "2", "--verify")
	assert.Positive(t, instance.Devices[0].Counters().Reads+instance.Devices[1].Counters().Reads)
	report := run("survey", "--only", "info,registration,pages,kill")
	for _, want := range []string{"part 0xefa2", "2048 KiB, relaxed ordering false: register", "as a region: every byte is right", "noticed after"} {
		assert.Contains(t, report, want)
	}
	run("conform", "-p", "efa", "--only", "frames")
	requireNothingLeft(t, instance)
}
