//go:build launchers && plugins

package launchers

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// These run C programs on Weft's libfabric provider. scripts/test-mpi sets the variable.
var plugins = os.Getenv("TEST_PLUGINS")

func compile(t *testing.T, name string, compiler ...string) string {
	program := filepath.Join(t.TempDir(), name)
	arguments := slices.Concat([]string{"-O2", "-Wall", "-Werror", "-pthread", "-o", program, "testdata/provider/" + name + ".c"}, compiler[1:])
	out, err := exec.Command(compiler[0], arguments...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func withProvider(h lab.Host) lab.Host {
	return h.With("FI_PROVIDER=weft", "FI_PROVIDER_PATH="+plugins, "FI_LOG_LEVEL=")
}

func TestProviderByLibfabricsAPI(t *testing.T) {
	host := withProvider(lab.NewCluster(t, 1).Hosts[0])
	for _, name := range []string{"calls", "access", "guest", "killed"} {
		program := compile(t, name, "cc", "-lfabric", "-lm")
		for _, medium := range []string{"shm", "tcp"} {
			// The program is not pid 1, which would ignore its own signals.
			assert.Equal(t, []string{"ok"}, start(t, host.With("WEFT_PROVIDER="+medium), "timeout", "100", program).lines(), "%s on %s", name, medium)
		}
		if name == "guest" {
			assert.Equal(t, []string{"ok"}, start(t, host, "env", "-u", "FI_PROVIDER", program).lines())
			cramped := start(t, host, "prlimit", "--as=600000000", program)
			assert.Equal(t, 1, cramped.wait())
			assert.Contains(t, cramped.stderr.String(), "raise ulimit -v")
		}
	}
}
