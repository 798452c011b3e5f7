package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBlockCache(t *testing.T) {
	program := filepath.Join(t.TempDir(), "blockcache")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)

	for selected, used := range map[string]string{"": "shm", "tcp": "tcp"} {
		cmd := exec.CommandContext(t.Context(), program)
		cmd.Env = append(os.Environ(), "FI_PROVIDER="+selected, "FI_TCP_IFACE=lo", "FI_LOG_LEVEL=")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, strings.Repeat("read 2000 blocks (8192000 bytes) in one batch over "+used+"\n", 3), string(output))
	}
}
