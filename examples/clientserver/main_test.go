package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestMain(m *testing.M) { jobtest.Main(m, main) }

func TestEitherJobMayStartFirst(t *testing.T) { inBothOrders(t, nil) }

func inBothOrders(t *testing.T, cluster *lab.Cluster) {
	for _, first := range []string{"server", "client"} {
		t.Run(first+" first", func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "names")
			twoRanks := jobtest.Job{Ranks: 2, Cluster: cluster, Env: []string{"WEFT_NAME_DIR=" + dir}}
			awaitNames := func(count int) {
				lab.Await(t, "the first job waits", func() bool {
					_, err := os.Stat(dir) // which a client's first look makes
					names, _ := filepath.Glob(filepath.Join(dir, "*.name"))
					return err == nil && len(names) == count
				})
			}
			var server, client *jobtest.Running
			if first == "server" {
				server = twoRanks.Start(t, "-serve")
				awaitNames(2)
				client = twoRanks.Start(t)
			} else {
				client = twoRanks.Start(t)
				awaitNames(0)
				server = twoRanks.Start(t, "-serve")
			}
			assert.Empty(t, client.Lines())
			assert.Equal(t, []string{`server 0 got "Hello World" from client 0 of 2`, `server 1 got "Hello World" from client 1 of 2`}, server.Lines())
			left, _ := os.ReadDir(dir)
			assert.Empty(t, left)
		})
	}
}
