package main

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/launch/ranks"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
)

func TestMain(m *testing.M) { jobtest.Main(m, main) }

func TestSurvivorsGetTheSerialResult(t *testing.T) {
	serial := trainSerially()
	before, after := new(model).loss(), serial.loss()
	require.Less(t, after, before/100)
	for size, provider := range map[int]string{3: "tcp", 6: "shm"} {
		lines, err := jobtest.Job{Ranks: size, KeepGoing: true, Env: []string{"FI_PROVIDER=" + provider}}.Start(t).Outcome()
		failure, _ := errors.AsType[*ranks.Failure](err)
		require.True(t, failure != nil && failure.Signal == syscall.SIGKILL, "no rank was killed: %v", err)
		assert.Equal(t, []string{fmt.Sprintf("%d of %d ranks match the serial run; the loss fell from %d to %d", size-2, size, before, after)}, lines)
	}
}
