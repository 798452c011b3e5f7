//go:build lab

package main

import (
	"flag"
	"fmt"
	"testing"

	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

var runs = flag.Int("runs", 4, "how many times to start 128 ranks on this host")

func TestAt128Ranks(t *testing.T) {
	for run := range *runs {
		t.Run(fmt.Sprint(run), func(t *testing.T) { requireNineFinish(t, jobtest.Job{Ranks: 128}, 100, run%2 == 1) })
	}
}

func TestAt128RanksOverTwoHosts(t *testing.T) {
	hosts := lab.NewCluster(t, 2, 2)
	for _, split := range []bool{false, true} {
		requireNineFinish(t, jobtest.Job{Ranks: 128, Cluster: hosts}, 100, split)
	}
}
