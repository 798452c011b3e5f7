//go:build efa

package efa

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/internal/sys/childconn"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/providers/efa"
)

const farVariable = "EFA_CONFORMANCE_FAR"

// serveConformance returns at once, except in the suite's far process.
func serveConformance() {
	if os.Getenv(farVariable) == "" {
		return
	}
	conn, err := childconn.ToParent()
	if err == nil {
		err = fabrictest.Serve(efa.Provider{}, conn)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// startFar puts the far process on an instance of its own.
func startFar(t *testing.T, instance *efatest.Instance) fabrictest.Option {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(append(os.Environ(), instance.Env()...), farVariable+"=1"), os.Stderr
	child, err := childconn.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, child.Wait(lab.Patience)) })
	return fabrictest.Between(child.Conn)
}

func TestConformanceBetweenInstances(t *testing.T) {
	for _, profile := range efatest.Profiles {
		t.Run(profile.Name, func(t *testing.T) {
			network := newNetwork(t, profile)
			here, there := network.AddInstance(2), network.AddInstance(2)
			here.Enter()
			fabrictest.Run(t, efa.Provider{}, startFar(t, there), fabrictest.Seed(*seed), fabrictest.SlowMedium(), fabrictest.Deadline(2*time.Minute))

			for _, instance := range []*efatest.Instance{here, there} {
				count := instance.Devices[0].Counters()
				assert.Positive(t, count.Reordered)
				assert.Equal(t, profile.Read, count.Reads > 0, "reads")
				assert.Equal(t, profile.Channels, count.Interrupts > 0, "interrupts")
			}
			requireNothingLeft(t, here, there)
		})
	}
}
