package shm_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/providers/shm"
)

func TestConformance(t *testing.T) {
	fabrictest.Run(t, shm.Provider{}, fabrictest.BetweenProcesses())
}

// This one keeps both ends in one process, as two endpoints of one program are.
func TestConformanceWithoutCMA(t *testing.T) {
	fabrictest.Run(t, shm.Provider{DisableCMA: true})
}

// A directory changes only how ports connect and close.
func TestConformanceInDirectory(t *testing.T) {
	const shared = "CONFORMANCE_DIR" // with the far process
	dir := os.Getenv(shared)
	if dir == "" {
		var err error
		dir, err = os.MkdirTemp("", "weft")
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
		t.Setenv(shared, dir)
	}

	fabrictest.Run(t, shm.Provider{Dir: dir}, fabrictest.BetweenProcesses(),
		fabrictest.Only("port/", "dial/", "conn/", "frames/many-conns", "delivery/sizes", "connect/", "peer/", "close/", "guard/"))

	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left, "closed ports left their names behind")
}
