//go:build efa

package efa_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/providers/efa"
)

// This sweeps faults over every frame, on one profile. Package test/efa runs the suite
// between processes on each.
func TestConformance(t *testing.T) {
	instance := efatest.New(t, efatest.Options{Profile: efatest.Gen2, Seed: 1}).AddInstance(2)
	instance.Enter()
	fabrictest.Run(t, efa.Provider{}, fabrictest.Deadline(2*time.Minute))
	for _, d := range instance.Devices {
		left := d.Counters()
		assert.Zero(t, left.Regions+left.Handles+left.QueuePairs, "%+v", left)
	}
}
