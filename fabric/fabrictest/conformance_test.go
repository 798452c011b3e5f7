package fabrictest_test

import (
	"testing"

	"github.com/weft-fabric/weft/fabric/fabrictest"
)

func TestMemoryConforms(t *testing.T) {
	for _, c := range []struct {
		name    string
		options fabrictest.MemoryOptions
	}{
		{"one direct rail", fabrictest.MemoryOptions{Reorder: 1, Direct: true}},
		{"two rails", fabrictest.MemoryOptions{Reorder: 2, Rails: 2}},
		{"lossless", fabrictest.MemoryOptions{Lossless: true}},
	} {
		t.Run(c.name, func(t *testing.T) { fabrictest.Run(t, fabrictest.NewMemory(c.options)) })
	}
}

func TestFourRailsWithTinyQueuesConform(t *testing.T) {
	memory := fabrictest.NewMemory(fabrictest.MemoryOptions{Reorder: 3, Rails: 4, Queue: 2})
	fabrictest.Run(t, memory, fabrictest.Seed(2), fabrictest.Only("delivery/", "cancel/", "close/", "rails/", "failover/storm"))
}
