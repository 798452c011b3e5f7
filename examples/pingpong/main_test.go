package main

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

func TestPingPong(t *testing.T) {
	program, remove := testenv.Build("examples/pingpong")
	defer remove()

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
