//go:build efa

package efatest

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestCallsFailAsOnHardware(t *testing.T) {
	for name, profiles := range map[string][]Profile{
		"layouts_and_versions":    Profiles,
		"creation":                Profiles,
		"transitions":             Profiles,
		"registration":            Profiles,
		"address_handles":         {Gen2},
		"channels_and_users":      {Gen2},
		"sending":                 Profiles,
		"receiving":               Profiles,
		"long_receive_wraps":      {Gen0, Gen2Debian},
		"long_receive_is_clamped": {Gen1, Gen2},
		"errors":                  {Gen1},
		"old_statuses":            {Gen2Debian},
		"rdma":                    {Gen2},
		"poison_and_leftovers":    {Gen2},
		"late_touch":              {Gen2},
	} {
		for _, profile := range profiles {
			t.Run(name+"/"+profile.Name, func(t *testing.T) {
				startDriver(t, newInstance(t, Options{Profile: profile, Seed: 1}), name).end()
			})
		}
	}
}

func TestProfilesDiffer(t *testing.T) {
	for profile, want := range map[Profile]string{
		Gen0:       "caps 0 channels 0",
		Gen1:       "caps 3 channels 0",
		Gen2:       "caps 11 channels 1",
		Gen2Debian: "caps 3 channels 1",
	} {
		assert.Equal(t, want, startDriver(t, newInstance(t, Options{Profile: profile}), "describe").end(), profile.Name)
	}
}

func TestMisuseAborts(t *testing.T) {
	for name, want := range map[string]string{
		"wrong_qkey":               "is not that of queue pair",
		"privileged_qkey":          "privileged",
		"no_address":               "no address",
		"overrun":                  "overran",
		"handle_in_use":            "address handle was destroyed",
		"region_in_use_by_send":    "deregistered",
		"region_in_use_by_receive": "deregistered",
		"region_unmapped":          "unmapped",
		"unacknowledged":           "unacknowledged",
		"leak":                     "objects left",
	} {
		t.Run(name, func(t *testing.T) {
			node := newInstance(t, Options{Seed: 1})
			assert.ErrorContains(t, startDriver(t, node, name).cmd.Wait(), "aborted")
			violations := node.network.TakeViolations()
			require.Len(t, violations, 1)
			assert.Contains(t, violations[0], want)
		})
	}
}

func TestASeedReordersWithoutDuplicating(t *testing.T) {
	for seed, want := range []string{"arrivals 0 completions 0", "arrivals 1 completions 1"} {
		node := newInstance(t, Options{Seed: uint64(seed)})
		assert.Equal(t, want, startDriver(t, node, "disorder").end())
		count := node.Devices[0].Counters()
		assert.Equal(t, seed != 0, count.Reordered > 0)
		assert.Equal(t, 64+1, count.Sends)
		assert.Equal(t, 64+8, count.Bytes)
		assert.Equal(t, 2, count.Doorbells)
	}
}

func TestSilenceIsUnreachableAndThenUnresponsive(t *testing.T) {
	// The statuses are RESP_TIMEOUT_ERR, and GENERAL_ERR where the library is too old.
	for profile, want := range map[Profile]string{
		Gen2:       "15/20 0/0 13/20 0/0 13/20 15/20 0/0 ",
		Gen2Debian: "15/21 0/0 13/20 0/0 13/20 15/21 0/0 ",
	} {
		node := newInstance(t, Options{Profile: profile, Timeout: 20 * time.Millisecond})
		from, to := node.Devices[0], node.Devices[1]
		s := startDriver(t, node, "outcomes")
		for _, act := range []func(){
			node.Block, node.Unblock, to.Cut, to.Mend,
			func() { from.Fail(Unresponsive, 1) }, func() { from.Fail(Unreachable, 1) }, func() {},
		} {
			s.atPause(act)
		}
		assert.Equal(t, want, s.end())
		count := from.Counters()
		assert.Equal(t, []int{2, 2}, []int{count.Errors[Unresponsive], count.Errors[Unreachable]})
		assert.Positive(t, count.Dropped)
	}
}

func TestRemovalIsFatal(t *testing.T) {
	node := newInstance(t, Options{})
	s := startDriver(t, node, "removal")
	s.atPause(node.Devices[0].Remove)
	s.end()
}

func TestARefusalFires(t *testing.T) {
	node := newInstance(t, Options{})
	node.Devices[1].Refuse(ModifyQP, 2, syscall.ENOMEM)
	s := startDriver(t, node, "describe")
	require.Error(t, s.cmd.Wait())
	assert.Regexp(t, `IBV_QPS_RTS.* is 12, not 0`, s.output())
	assert.Equal(t, 1, node.Devices[1].Counters().Refused)
}

func TestAPacketOutlivesItsQueuePair(t *testing.T) {
	node := newInstance(t, Options{})
	from := node.Devices[0]
	s := startDriver(t, node, "orphan")
	s.atPause(func() { from.Delay(time.Second) })
	s.atPause(func() {
		for from.Counters().Departures < 2 {
			time.Sleep(time.Millisecond)
		}
	})
	s.end()
	assert.Equal(t, 2, from.Counters().Orphans)
}

func TestADeviceServesAStoppedProgramAndForgetsAKilledOne(t *testing.T) {
	node := newInstance(t, Options{Seed: 1})
	victim := startDriver(t, node, "victim")
	victim.awaitPause()
	require.NoError(t, victim.cmd.Process.Signal(unix.SIGSTOP))
	var err error = unix.EINTR
	for err == unix.EINTR {
		err = unix.Waitid(unix.P_PID, victim.cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil)
	}
	require.NoError(t, err)

	witness := startDriver(t, node, "witness", "VICTIM="+victim.output())
	witness.atPause(func() {
		victim.kill()
		count := node.Devices[1].Counters()
		assert.Equal(t, []int{1, 1, 1, 1 << 20}, []int{count.QueuePairs, count.Handles, count.Regions, count.RegisteredBytes})
	})
	witness.end()
	assert.Equal(t, 1, node.Devices[1].Counters().ReusedNumbers)
}
