//go:build lab

package main

import (
	"testing"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Each job has a rank on each host, so the four meet by both shm and tcp.
func TestBothJobsSpanTwoHosts(t *testing.T) { inBothOrders(t, lab.NewCluster(t, 2, 2)) }
