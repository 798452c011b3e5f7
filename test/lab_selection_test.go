//go:build lab

package test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestAForcedProviderThatIsMissingFailsWithTheReason(t *testing.T) {
	t.Parallel()
	const hideDevices = `for dir in /sys/class/infiniband*; do [ ! -d "$dir" ] || mount -t tmpfs none "$dir" || exit; done; exec "$@"`
	host := lab.NewNetwork(t).A.Under("sh", "-c", hideDevices, "sh")
	weft := filepath.Join(t.TempDir(), "weft")
	out, err := exec.Command("go", "build", "-o", weft, "../cmd/weft").CombinedOutput()
	require.NoError(t, err, "%s", out)

	for name, reason := range map[string]string{
		"efa":   "efa: there is no EFA device",
		"verbs": "verbs: .*no RDMA",
		"cxi":   `"cxi" is not built into`,
		"vrebs": `"vrebs" is unknown`,
	} {
		out, err := host.With("FI_PROVIDER="+name).Command(weft, "bench", "lat", "--size", "8", "--iters", "1").CombinedOutput()
		assert.Error(t, err, "%s fell back on another", name)
		assert.Regexp(t, "no usable provider: "+reason, string(out))
	}

	listing, err := host.With("FI_PROVIDER=").Command(weft, "info", "-l").Output()
	require.NoError(t, err)
	assert.Regexp(t, "(?m)^efa: unavailable: there is no EFA device", string(listing))
	assert.Regexp(t, "(?m)^verbs: unavailable: .*no RDMA", string(listing))
}
