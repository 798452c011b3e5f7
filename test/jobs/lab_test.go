//go:build lab

package jobs

import (
	"testing"

	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestOverTwoHostsWithTwoRails(t *testing.T) {
	j := jobtest.Job{Cluster: lab.NewCluster(t, 2, 2)}
	t.Run("deaths", func(t *testing.T) { testDeaths(t, j) })
	t.Run("leaving", func(t *testing.T) { testLeaving(t, j) })
	t.Run("shrink", func(t *testing.T) { testShrink(t, j) })
	t.Run("closed port", func(t *testing.T) { testClosedPort(t, j) })
	t.Run("stale name", func(t *testing.T) { testStaleName(t, j) })
}
