//go:build rdma

package verbs_test

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/providers/verbs"
)

// The rules open hundreds of ports, and a device may take long over each.
var suiteOptions = []fabrictest.Option{fabrictest.BetweenProcesses(), fabrictest.Deadline(3 * time.Minute)}

func TestConformance(t *testing.T) {
	fabrictest.Run(t, verbs.Provider{}, suiteOptions...)
}
