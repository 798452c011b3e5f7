//go:build launchers

package launchers

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestQuirksOfOtherPMIxReleases(t *testing.T) {
	program := filepath.Join(t.TempDir(), "quirks")
	out, err := exec.Command("cc", "-o", program, "../../internal/launch/pmix/testdata/quirks.c", "-ldl").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Zero(t, start(t, lab.Loopback(t), program).wait())
}
