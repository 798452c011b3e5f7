//go:build rdma && rdmavm

// These tests break the two Soft-RoCE devices of the guest in scripts/rdma-vm, so
// they run only there, and one at a time.

package test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// guestMTU is the most that one Soft-RoCE packet carries.
const guestMTU = 4096

// light keeps little in flight, as the guest is slow to drain it.
var light = lab.Workload{Sizes: mixed.Sizes, Window: 8}

// twoNodes connects two processes that cannot share memory.
func twoNodes(t *testing.T, env ...string) (a, b *lab.Process) {
	node := func() lab.Host { return lab.Loopback(t).With("WEFT_SHM_DIR=" + t.TempDir()).With(env...) }
	return connected(t, node(), node())
}

// awaitCarriers waits until these devices, and no others, carry a's traffic to b.
func awaitCarriers(t *testing.T, a, b *lab.Process, want ...string) {
	t.Helper()
	lab.Await(t, fmt.Sprint("the active devices are ", want), func() bool {
		var got []string
		for _, path := range a.ActivePaths(b) {
			got = append(got, path.Device)
		}
		return slices.Equal(got, want)
	})
}

// packets reads a device's own count of what it has sent.
func packets(t *testing.T, device string) int {
	text, err := os.ReadFile("/sys/class/infiniband/" + device + "/ports/1/hw_counters/sent_pkts")
	require.NoError(t, err)
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	return n
}

// awaitRDMA waits until each device has sent as many packets as payload takes.
func awaitRDMA(t *testing.T, devices ...string) {
	t.Helper()
	for _, device := range devices {
		before := packets(t, device)
		lab.Await(t, device+" carries payload", func() bool { return packets(t, device)-before > 4*mib/guestMTU })
	}
}

func setLink(t *testing.T, rail int, state string) {
	t.Helper()
	out, err := exec.Command("ip", "link", "set", lab.Device(rail), state).CombinedOutput()
	require.NoError(t, err, string(out))
}

func TestRDMAConnectsAloneAndStripes(t *testing.T) {
	a, b := twoNodes(t, "FI_PROVIDER=verbs")
	awaitCarriers(t, a, b, "rxe0:1", "rxe1:1")
	before := []int{packets(t, "rxe0"), packets(t, "rxe1")}
	const messages = 48
	lab.StartStream(a, b, lab.Workload{Sizes: []int{mib}, Count: messages, Window: 8}).Finish()
	for i, device := range []string{"rxe0", "rxe1"} {
		assert.Greater(t, packets(t, device)-before[i], messages*mib/guestMTU/5, "%s carried under a fifth", device)
	}
	startDuplex(a, b, counted(light, 60)).finish()
	accessAll.Run(a, offerRegion.Run(b, lab.None{}))
	closeAll(t, a, b)
}

func TestRDMAServesAJobScriptWrittenForPSM2(t *testing.T) {
	script := strings.Fields("FI_PROVIDER=psm2 PSM2_MULTIRAIL=1 PSM2_MULTIRAIL_MAP=0:1,1:1 PSM2_MULTI_EP=1 PSM2_DEVICES=self,shm,hfi")
	a, b := twoNodes(t, script...)
	streams := startDuplex(a, b, light)
	awaitRDMA(t, "rxe0", "rxe1")
	streams.finish()
	closeAll(t, a, b)

	a, b = twoNodes(t, append(script, "PSM2_MULTIRAIL_MAP=1:1")...)
	awaitCarriers(t, a, b, "rxe1:1")
	closeAll(t, a, b)

	node := lab.Loopback(t).With(script...)
	a, b = connected(t, node, node)
	assert.Equal(t, []string{"shm"}, carriers(a, b))
	closeAll(t, a, b)
}

// checkKillIsHeard kills a peer on verbs alone. The peer timeout cannot be what ends the send.
func checkKillIsHeard(t *testing.T, diallerDies bool) {
	const limit = 2 * time.Second // the promised second, and as much again for the emulator
	a, b := twoNodes(t, "FI_PROVIDER=verbs", peerTimeout(time.Hour))
	awaitCarriers(t, a, b, "rxe0:1", "rxe1:1")
	if diallerDies {
		a, b = b, a
	}
	lab.StartStream(a, b, lab.Workload{Sizes: []int{8}, Count: 50}).Finish()
	b.Stop()
	stream := lab.StartSending(a, b, lab.Workload{Sizes: []int{mib}, Count: 1})
	killed := time.Now()
	b.Kill()
	err := stream.SendErr()
	took := time.Since(killed)
	t.Log("lost after", took)
	assert.Less(t, took, limit)
	assert.ErrorIs(t, err, fabric.ErrPeerLost)
	assert.ErrorContains(t, err, "it has exited")
}

func TestRDMAHearsOfAKillFromThePeersKernel(t *testing.T) {
	checkKillIsHeard(t, false)
	checkKillIsHeard(t, true)
}

func TestRDMALosesPortsToTCPAndTakesThemBack(t *testing.T) {
	a, b := twoNodes(t, "FI_PROVIDER=") // the default
	t.Cleanup(func() { setLink(t, 0, "up"); setLink(t, 1, "up") })
	awaitCarriers(t, a, b, "rxe0:1", "rxe1:1")
	streams := startDuplex(a, b, light)
	awaitRDMA(t, "rxe0")

	setLink(t, 0, "down")
	awaitCarriers(t, a, b, "rxe1:1")
	awaitRDMA(t, "rxe1")

	setLink(t, 1, "down")
	awaitCarriers(t, a, b, "lo")
	streams.advance(4 * mib)

	setLink(t, 0, "up")
	setLink(t, 1, "up")
	awaitCarriers(t, a, b, "rxe0:1", "rxe1:1")
	awaitRDMA(t, "rxe0", "rxe1")
	streams.finish()
	closeAll(t, a, b)

	checkKillIsHeard(t, false) // the kernel's connection manager still works
}

func TestRDMALosesAKilledPeerButNotAStoppedOne(t *testing.T) {
	const timeout = 3 * time.Second
	a, b := twoNodes(t, "FI_PROVIDER=verbs", peerTimeout(timeout))
	stream := lab.StartStream(a, b, light)
	stream.Advance(2 * mib)
	b.Stop()
	time.Sleep(2 * timeout)
	b.Resume()
	stream.Advance(4 * mib)

	b.Kill()
	assert.ErrorIs(t, stream.SendErr(), fabric.ErrPeerLost)
}

// This one is last, as the device does not come back.
func TestRDMASurvivesTheRemovalOfADevice(t *testing.T) {
	a, b := twoNodes(t, "FI_PROVIDER=verbs")
	streams := startDuplex(a, b, light)
	awaitRDMA(t, "rxe1")

	// Soft-RoCE cannot take a device from its users, so this ends only when they close.
	removal := exec.Command("ip", "link", "delete", lab.Device(1))
	require.NoError(t, removal.Start())
	awaitCarriers(t, a, b, "rxe0:1")
	awaitRDMA(t, "rxe0")
	streams.finish()
	closeAll(t, a, b)
	lab.Await(t, "the kernel has removed the device", func() bool {
		_, err := os.Stat("/sys/class/infiniband/rxe1")
		return os.IsNotExist(err)
	})
	assert.NoError(t, removal.Wait())
}
