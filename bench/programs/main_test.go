package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/bench/internal/pair"
)

func TestMain(m *testing.M) {
	if pair.Side() != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// The studies that pin need two cores, which a test may not have.
func TestATinyRunFillsTheTable(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run([]string{"-studies", "tails,scaling", "-media", "shm", "-scale", "0.01"}, &out))
	assert.Equal(t, 3+6, strings.Count(out.String(), "× |"), out.String())
}
