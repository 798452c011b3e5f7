package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPingPong(t *testing.T) {
	program := filepath.Join(t.TempDir(), "pingpong")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)

	for selected, used := range map[string]string{"": "shm", "tcp": "tcp"} {
		cmd := exec.CommandContext(t.Context(), program)
		cmd.Env = append(os.Environ(), "FI_PROVIDER="+selected, "FI_TCP_IFACE=lo", "FI_LOG_LEVEL=")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		var want string
		for i := 1; i <= 3; i++ {
			want += fmt.Sprintf("pong to \"ping %d\" over %s\n", i, used)
		}
		assert.Equal(t, want, string(output))
	}
}
