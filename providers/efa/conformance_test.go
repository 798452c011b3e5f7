//go:build efa

package efa_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/internal/efatest"
	"github.com/weft-fabric/weft/providers/efa"
)

func TestConformance(t *testing.T) {
	for i, profile := range efatest.Profiles {
		t.Run(profile.Name, func(t *testing.T) {
			instance := efatest.New(t, efatest.Options{Profile: profile, Seed: uint64(1 + i)}).AddInstance(2)
			instance.Enter()
			fabrictest.Run(t, efa.Provider{})
			for _, d := range instance.Devices {
				left := d.Counters()
				assert.Zero(t, left.Regions+left.Handles+left.QueuePairs, "%+v", left)
			}
		})
	}
}
