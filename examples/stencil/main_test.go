package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/jobtest"
)

func TestMain(m *testing.M) { jobtest.Main(m, main) }

func TestAnyNumberOfRanksGetsTheSerialResult(t *testing.T) {
	args := []string{"-side=9", "-steps=30"}
	alone := jobtest.Job{Ranks: 1}.Run(t, args...)
	require.Len(t, alone, 1)
	verdict, found := strings.CutPrefix(alone[0], "1 ranks match the serial run")
	require.True(t, found, alone[0])

	// With 7 ranks, most strips have one row.
	for ranks, provider := range map[int]string{2: "tcp", 7: "shm"} {
		lines := jobtest.Job{Ranks: ranks, Env: []string{"FI_PROVIDER=" + provider}}.Run(t, args...)
		assert.Equal(t, []string{fmt.Sprintf("%d ranks match the serial run%s", ranks, verdict)}, lines)
	}
}
