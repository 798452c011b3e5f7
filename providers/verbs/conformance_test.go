//go:build rdma

package verbs_test

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/providers/verbs"
)

func TestConformance(t *testing.T) {
	// An emulated machine takes far longer than the default allows.
	fabrictest.Run(t, verbs.Provider{}, fabrictest.Deadline(3*time.Minute))
}
