package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/cli/bench"
	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

func TestBenchPrintsEverySizeByDefault(t *testing.T) {
	assert.Regexp(t, `^provider: shm\npath: +shm .*\(active\)\nwindow: +64\n\n`+
		` +size  latency \(us\)  bandwidth \(MB/s\)  rate \(msg/s\)\n`+
		` +8 B( +[\d.]+){3}\n(.*\n){6} +1 MiB( +[\d.]+){3}\n$`,
		start(t, "bench", "--iters", "20").succeeds(t))
}

func TestBenchVerifiesOnEachProvider(t *testing.T) {
	for _, name := range []string{"shm", "tcp"} {
		output := start(t, "FI_PROVIDER="+name, "bench", "--size", "0,5, 64k,1M", "--iters", "10", "--window", "8", "--verify", "--json").succeeds(t)
		report := decode[benchReport](t, output)
		assert.Equal(t, name, report.Provider)
		assert.True(t, report.Verified)
		require.Len(t, report.Results, 4)
		large := report.Results[3]
		assert.Equal(t, []int{1 << 20, 10, 16}, []int{large.Size, large.RoundTrips, large.Messages})
		assert.Positive(t, large.Latency)
		assert.InEpsilon(t, large.Rate*(1<<20)/1e6, large.Bandwidth, 1e-9)
		assert.Equal(t, name, large.Paths[0].Provider)
		assert.Equal(t, name == "tcp", large.Paths[0].RemoteAddr.Addr().IsLoopback())
		assert.Equal(t, name == "tcp", large.Paths[0].SmoothedRTT > 0)
	}
}

func TestBenchChoosesItsOwnCountAndProfilesBothSides(t *testing.T) {
	profile := filepath.Join(t.TempDir(), "cpu")
	report := decode[benchReport](t, start(t, "bench", "lat", "--size", "8", "--json", "--cpuprofile", profile).succeeds(t))
	require.Len(t, report.Results, 1)
	assert.Positive(t, report.Results[0].RoundTrips)
	assert.Zero(t, report.Results[0].Messages)
	for _, name := range []string{profile, profile + ".peer"} {
		written, err := os.Stat(name)
		require.NoError(t, err)
		assert.Positive(t, written.Size())
	}
}

func TestBenchTableShowsEachRailsShare(t *testing.T) {
	rail := func(device string, share float64) bench.Path {
		return bench.Path{Provider: "tcp", Device: device, RemoteDevice: "far", State: fabric.PathActive, Share: share}
	}
	var out strings.Builder
	result := bench.Result{Size: 1 << 20, Messages: 64, Bandwidth: 104.8576, Rate: 100, Paths: []bench.Path{rail("eth0", 0.8), rail("eth1", 0.2)}}
	result.Paths[0].SmoothedRTT, result.Paths[0].Retransmits = 3900, 5
	result.Paths[1].SmoothedRTT, result.Paths[1].Retransmits = 140, 2
	result.Paths[1].RemoteAddr, result.Paths[1].Proxied = netip.MustParseAddrPort("198.18.1.2:7000"), true
	require.NoError(t, (&benchTable{out: &out}).add(bench.Plan{Window: 64}, result))
	assert.Equal(t, `provider: tcp
path:     tcp eth0 -> far (active)
path:     tcp eth1 -> far at 198.18.1.2:7000 (active, proxied)
window:   64

    size  bandwidth (MB/s)  rate (msg/s)  tcp rtt (us)  retransmits  share of bytes
   1 MiB             104.9           100          3900            7  eth0  80%  eth1  20%
`, out.String())
}

// listen starts a listening side, and returns once its file has an address.
func listen(t *testing.T, file string, flags ...string) *process {
	t.Helper()
	stale, _ := readAddress(file)
	p := start(t, append([]string{"bench", "--listen", file}, flags...)...)
	_, err := awaitAddress(t.Context(), file, stale, timeout)
	require.NoError(t, err)
	return p
}

func TestBenchBetweenSeparateCommands(t *testing.T) {
	file := filepath.Join(t.TempDir(), "addr")
	require.NoError(t, os.WriteFile(file, nil, 0o644))
	listener := listen(t, file, "--size", "1K", "--json")
	written, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), written.Mode())

	sent := decode[benchReport](t, start(t, "bench", "bw", "--connect", file, "--iters", "64", "--json").succeeds(t))
	received := decode[benchReport](t, listener.succeeds(t))
	require.Len(t, sent.Results, 1)
	assert.Equal(t, 1024, sent.Results[0].Size)
	assert.Equal(t, sent.Results[0].Rate, received.Results[0].Rate)
	assert.NoFileExists(t, file)
}

func TestBenchConnectWaitsOutAStaleFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "addr")
	dead := listen(t, file)
	require.NoError(t, dead.Process.Kill())
	require.Error(t, dead.Wait())
	assert.Contains(t, start(t, "bench", "--connect", file, "--wait", "50ms").fails(t, exitFailure), "--connect")

	// A pipe shows when the connector reads, so that it gets the stale address and then the live one.
	stale, err := os.ReadFile(file)
	require.NoError(t, err)
	listener, pipe := listen(t, file), file+".pipe"
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	connector := start(t, "bench", "lat", "--connect", pipe, "--size", "8", "--iters", "1")
	var reading *os.File
	require.Eventually(t, func() bool {
		reading, err = os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return err == nil
	}, timeout, pollInterval)
	require.NoError(t, os.Rename(file, pipe))
	_, err = reading.Write(stale)
	require.NoError(t, errors.Join(err, reading.Close()))
	listener.succeeds(t)
	assert.Contains(t, connector.succeeds(t), "8 B")
}

func TestBenchSidesThatDisagreeBothFail(t *testing.T) {
	file := filepath.Join(t.TempDir(), "addr")
	connector := start(t, "bench", "--connect", file, "--size", "16")
	assert.Contains(t, start(t, "bench", "--listen", file, "--size", "8").fails(t, exitFailure), "--size is [8] here and [16]")
	assert.Contains(t, connector.fails(t, exitFailure), "--size is [16] here and [8]")
}

func TestBenchWithBadFiles(t *testing.T) {
	dir := t.TempDir()
	junk, absent := filepath.Join(dir, "junk"), filepath.Join(dir, "absent")
	require.NoError(t, os.WriteFile(junk, []byte("not an address"), 0o600))
	for want, flags := range map[string][]string{
		fmt.Sprintf("--connect %q", junk): {"--connect", junk},
		"no address appeared within 20ms": {"--connect", absent},
		"nobody connected within 20ms":    {"--listen", absent},
		"not a regular file":              {"--listen", dir},
		"no such file or directory":       {"--listen", filepath.Join(absent, "addr")},
	} {
		assert.Contains(t, start(t, append([]string{"bench", "--wait", "20ms"}, flags...)...).fails(t, exitFailure), want)
	}
}

// startEndless starts a run too long to finish, and returns once its child maps shared memory.
func startEndless(t *testing.T, flags ...string) (parent *process, child int) {
	t.Helper()
	parent = start(t, append([]string{"bench", "lat", "--size", "8", "--iters", "1000000000000"}, flags...)...)
	child = parent.child(t)
	require.Eventually(t, func() bool { return strings.Contains(procFile(child, "maps"), "memfd:") }, timeout, pollInterval)
	return parent, child
}

func TestBenchChildDiesWithItsParent(t *testing.T) {
	parent, child := startEndless(t)
	assert.Equal(t, program+"\x00bench\x00--child\x00", procFile(child, "cmdline"), "no token")
	assert.Equal(t, "FI_TCP_IFACE=lo\x00", procFile(child, "environ"), "no token")

	// A stopped child cannot notice anything, so only the kernel can end it.
	require.NoError(t, syscall.Kill(child, syscall.SIGSTOP))
	require.NoError(t, parent.Process.Kill())
	if !assert.Eventually(t, func() bool { return procFile(child, "cmdline") == "" }, timeout, pollInterval) {
		assert.NoError(t, syscall.Kill(child, syscall.SIGKILL))
	}
}

func TestBenchReportsItsChildsDeath(t *testing.T) {
	parent, child := startEndless(t)
	require.NoError(t, syscall.Kill(child, syscall.SIGKILL))
	assert.Regexp(t, "the other side ended early|the second process ended", parent.fails(t, exitFailure))
}

func TestBenchPinsEveryThread(t *testing.T) {
	if runtime.NumCPU() < 2 {
		assert.Contains(t, start(t, "bench", "--pin").fails(t, exitFailure), "a CPU for each side")
		return
	}
	first, second, err := bench.FirstCPUs()
	require.NoError(t, err)
	parent, child := startEndless(t, "--pin")
	assert.True(t, isPinned(child, first))
	// The thread that started the child may still be on its way back.
	assert.Eventually(t, func() bool { return isPinned(parent.Process.Pid, second) }, timeout, pollInterval)
}

func TestBenchVerifiesOneSidedOperations(t *testing.T) {
	for test, sizes := range map[string]string{"read": "0,13,300K", "write": "0,13,300K", "atomic": "8"} {
		run := start(t, "bench", test, "--size", sizes, "--iters", "10", "--window", "4", "--verify", "--json")
		report := decode[benchReport](t, run.succeeds(t))
		assert.True(t, report.Verified)
		require.Len(t, report.Results, strings.Count(sizes, ",")+1)
		for _, r := range report.Results {
			assert.Equal(t, 10, r.RoundTrips)
			assert.Equal(t, 12, r.Messages)
			assert.Positive(t, r.Latency)
			assert.Positive(t, r.Rate)
		}
	}
}

func TestBenchDrawsAChartBesideItsReport(t *testing.T) {
	file := filepath.Join(t.TempDir(), "sweep.svg")
	report := decode[benchReport](t, start(t, "bench", "read", "--size", "8,4K", "--iters", "4", "--json", "--svg", file).succeeds(t))
	assert.Equal(t, bench.Read, report.Test)
	drawn, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)Weft over shm.*a whole read.*4 KiB: .*Bandwidth.*Operations a second.*</svg>`, string(drawn))

	start(t, "FI_PROVIDER=none", "bench", "--svg", file).fails(t, exitFailure)
	kept, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, drawn, kept)

	for _, bad := range []string{filepath.Dir(file), filepath.Join(file, "a.svg"), file + "s/a.svg"} {
		run := start(t, "bench", "--svg", bad)
		assert.Contains(t, run.fails(t, exitFailure), "--svg")
		assert.Empty(t, run.stdout.String(), "it fails before it measures")
	}
}

func TestBenchRemovesItsAddressWhenInterrupted(t *testing.T) {
	file := filepath.Join(t.TempDir(), "addr")
	listener := listen(t, file)
	require.NoError(t, listener.Process.Signal(syscall.SIGTERM))
	assert.Empty(t, listener.fails(t, exitSignal+int(syscall.SIGTERM)))
	assert.NoFileExists(t, file)
}

func TestBenchConnectsAtAPortWhicheverStartsFirst(t *testing.T) {
	at := testenv.HostPort()
	assert.Contains(t, start(t, "WEFT_KEY=k", "bench", "--connect", at, "--wait", "50ms").fails(t, exitFailure), "nobody answered")
	connector := start(t, "WEFT_KEY=k", "bench", "lat", "--connect", at, "--size", "8", "--iters", "1")
	start(t, "WEFT_KEY=k", "bench", "--listen", at).succeeds(t)
	assert.Contains(t, connector.succeeds(t), "8 B")
}
