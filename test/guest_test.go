package test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestAChildInheritsNoDescriptor(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		a, b := host.Spawn(), host.Spawn()
		before := listChildDescriptors.Run(a, lab.None{})
		require.NotEmpty(t, before)
		a.Open()
		b.Open()
		converse(a, b)
		assert.Equal(t, before, listChildDescriptors.Run(a, lab.None{}))
		assert.Equal(t, before, listChildDescriptors.Run(b, lab.None{}))
	}, shm, tcp)
}

var listChildDescriptors = lab.NewRole("list a child's descriptors", func(context.Context, *lab.Rank, lab.None) (string, error) {
	listing, err := exec.Command("ls", "/proc/self/fd").Output()
	return string(listing), err
})

func TestSignalsAndAffinityStayTheProgramsOwn(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		a, b := host.Spawn(), host.Spawn()
		before := listAffinities.Run(a, lab.None{})
		require.Len(t, before, 1)
		a.Open()
		b.Open()
		converse(a, b)
		assert.Equal(t, before, listAffinities.Run(a, lab.None{}))

		pid := ownPid.Run(a, lab.None{})
		require.NoError(t, unix.Kill(pid, unix.SIGTERM))
		assert.Eventually(t, func() bool { return !lab.Runs(pid) }, lab.Patience, time.Millisecond)
	}, shm, tcp)
}

var ownPid = lab.NewRole("own pid", func(context.Context, *lab.Rank, lab.None) (int, error) { return os.Getpid(), nil })

// listAffinities returns the different sets of CPUs that the process's threads may use.
var listAffinities = lab.NewRole("list affinities", func(context.Context, *lab.Rank, lab.None) ([]unix.CPUSet, error) {
	threads, err := os.ReadDir("/proc/self/task")
	var sets []unix.CPUSet
	for _, thread := range threads {
		var set unix.CPUSet
		id, _ := strconv.Atoi(thread.Name())
		if unix.SchedGetaffinity(id, &set) == nil && !slices.Contains(sets, set) { // or it has just ended
			sets = append(sets, set)
		}
	}
	return sets, err
})

func TestNothingIsPrintedUnlessAskedFor(t *testing.T) {
	t.Parallel()
	host := lab.Loopback(t).With("FI_LOG_LEVEL=")
	a, b := connected(t, host, host)
	converse(a, b)
	b.Kill()
	requireDeparted(t, sendUnanswered.Start(a, b.Token).Err())
	closeAll(t, a)
	assert.Empty(t, a.Logged())
}

func TestAnIdleEndpointUsesUnderOnePercentOfACore(t *testing.T) {
	t.Parallel()
	const span = 2 * time.Second
	host := lab.Loopback(t)
	hub, near, far := host.Start(), host.Start(), host.With("WEFT_NODE_ID=elsewhere").Start()
	converse(hub, near)
	converse(hub, far)
	waiting := sendUnanswered.Start(hub, near.Token) // so the hub idles inside a wait

	calls := []*lab.Call[time.Duration]{measureCPU.Start(hub, span), measureCPU.Start(near, span), measureCPU.Start(far, span)}
	for _, call := range calls {
		assert.Less(t, call.Wait(), span/100)
	}
	waiting.Cancel()
	assert.ErrorIs(t, waiting.Err(), context.Canceled)
}

// measureCPU returns the processor time that the process uses over a span.
var measureCPU = lab.NewRole("measure CPU time", func(_ context.Context, _ *lab.Rank, span time.Duration) (time.Duration, error) {
	debug.FreeOSMemory() // or the collector might tidy up after earlier traffic meanwhile
	var before, after unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &before); err != nil {
		return 0, err
	}
	time.Sleep(span)
	err := unix.Getrusage(unix.RUSAGE_SELF, &after)
	return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()), err
})

func TestSmallMessagesTouchLittleSharedMemory(t *testing.T) {
	t.Parallel()
	if os.Getpagesize() != 4*kib {
		skipOutsideCI(t, "the bound is for pages of 4 KiB")
	}
	a, b := connected(t, shm.host(t), shm.host(t))
	// That is many laps of a ring, but less than makes a writer grow.
	startDuplex(a, b, lab.Workload{Sizes: []int{0, 8, 64, 500, kib}, Count: 2000, Window: 64}).finish()

	pages := slices.Concat(listSharedPages.Run(a, lab.None{}), listSharedPages.Run(b, lab.None{}))
	slices.Sort(pages)
	touched := len(slices.Compact(pages)) * os.Getpagesize()
	assert.Positive(t, touched)
	assert.LessOrEqual(t, touched, 64*kib)
}

// listSharedPages names the pages of its segments that are backed by memory. Both
// sides of a segment give a page the same name.
var listSharedPages = lab.NewRole("list shared pages", func(context.Context, *lab.Rank, lab.None) ([]string, error) {
	segments, err := mappedSegments()
	var pages []string
	for _, segment := range segments {
		var start, end, offset uintptr
		var access, device, inode string
		if _, err := fmt.Sscanf(segment, "%x-%x %s %x %s %s", &start, &end, &access, &offset, &device, &inode); err != nil {
			return nil, err
		}
		pageSize := uintptr(os.Getpagesize())
		resident := make([]byte, (end-start)/pageSize)
		if _, _, errno := unix.Syscall(unix.SYS_MINCORE, start, end-start, uintptr(unsafe.Pointer(&resident[0]))); errno != 0 {
			return nil, errno
		}
		for i, flags := range resident {
			if flags&1 != 0 {
				pages = append(pages, fmt.Sprint(inode, "/", offset/pageSize+uintptr(i)))
			}
		}
	}
	return pages, err
})
