//go:build lab

package test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func cappedRig(t *testing.T) rig {
	network := lab.NewNetwork(t, "max")
	network.CapFlows(0, "40mbit")
	return newRig(t, network)
}

func (r rig) awaitFlows(what string, enough func(flows int) bool) {
	r.t.Helper()
	lab.Await(r.t, what, func() bool { return enough(r.path(0).Flows) })
}

func TestFlowsComeWhileTheyHelpAndGoWhenIdle(t *testing.T) {
	for _, sender := range []string{"dialler", "acceptor"} {
		t.Run(sender, func(t *testing.T) {
			r := cappedRig(t)
			from, to := r.a, r.b
			if sender == "acceptor" {
				from, to = to, from
			}
			lab.StartStream(from, to, lab.Workload{Sizes: []int{8, 4 * kib}, Count: 2000}).Finish()
			assert.Len(t, r.sentByPort(), 1, "small messages need one socket")

			stream := lab.StartStream(from, to, bulk)
			r.awaitFlows("many flows", func(flows int) bool { return flows >= 8 })
			stream.Finish()
			assert.Len(t, r.a.Paths(r.b), 1)
			r.awaitFlows("no flow", func(flows int) bool { return flows == 0 })
			assert.Len(t, r.sentByPort(), 1)
			assert.Zero(t, r.path(0).Failovers)
			closeAll(t, r.a, r.b)
		})
	}
}

var socketLine = regexp.MustCompile(`198\.18\.0\.1(?:%\w+)?:(\d+) .*bytes_acked:(\d+)`)

// sentByPort gives the bytes that each of host a's connections has sent.
func (r rig) sentByPort() map[int]int {
	out, err := r.A.Command("ss", "-tinHO", "state", "established").Output()
	require.NoError(r.t, err)
	sent := map[int]int{}
	for _, match := range socketLine.FindAllStringSubmatch(string(out), -1) {
		port, _ := strconv.Atoi(match[1])
		sent[port], _ = strconv.Atoi(match[2])
	}
	return sent
}

func TestOneFlowThatFailsCostsOnlyItsOwnChunks(t *testing.T) {
	for _, verdict := range []string{"drop", "reject with tcp reset", "limit rate over 2/second drop"} {
		t.Run(strings.Fields(verdict)[0], func(t *testing.T) {
			r := cappedRig(t)
			main := r.sentByPort()
			stream := lab.StartStream(r.a, r.b, bulk)
			r.awaitFlows("several flows", func(flows int) bool { return flows >= 4 })
			var ports []int
			sent := r.sentByPort()
			for port := range sent {
				if _, isMain := main[port]; !isMain {
					ports = append(ports, port)
				}
			}
			busiest := slices.MaxFunc(ports, func(a, b int) int { return sent[a] - sent[b] })

			stream.Advance(1)
			matched := filter(t, r.B, fmt.Sprint("tcp sport ", busiest), verdict)
			assert.Less(t, stream.Advance(32*mib), stallLimit)
			require.True(t, matched(), "the fault did not fire")
			stream.Finish()
			assert.Positive(t, r.path(0).Resends)
			assert.Zero(t, r.path(0).Failovers)
		})
	}
}

func TestBulkDataGoesOnWhereNoFlowCanBeOpened(t *testing.T) {
	r := newRig(t, equalRails(t, 1))
	matched := filter(t, r.B, "tcp flags syn", "drop")
	assert.Less(t, lab.StartStream(r.a, r.b, bulk).Advance(32*mib), stallLimit)
	require.True(t, matched(), "the fault did not fire")
	assert.Zero(t, r.path(0).Flows+r.path(0).Failovers)
}
