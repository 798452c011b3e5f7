package tcp_test

import (
	"testing"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/providers/tcp"
)

func TestConformance(t *testing.T) {
	fabrictest.Run(t, tcp.Provider{Interface: "lo"}, fabrictest.BetweenProcesses())
}
