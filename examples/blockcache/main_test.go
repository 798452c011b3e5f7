package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

func TestBlockCache(t *testing.T) {
	program, remove := testenv.Build("examples/blockcache")
	defer remove()

	for selected, used := range map[string]string{"": "shm", "tcp": "tcp"} {
		cmd := exec.CommandContext(t.Context(), program)
		cmd.Env = append(os.Environ(), "FI_PROVIDER="+selected, "FI_TCP_IFACE=lo", "FI_LOG_LEVEL=")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, strings.Repeat("read 2000 blocks (8192000 bytes) in one batch over "+used+"\n", 3), string(output))
	}
}
