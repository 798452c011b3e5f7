//go:build rdma

package verbs_test

import (
	"testing"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/providers/verbs"
)

func TestConformance(t *testing.T) {
	fabrictest.Run(t, verbs.Provider{})
}
