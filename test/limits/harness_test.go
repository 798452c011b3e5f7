//go:build lab

package limits

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const mib = 1 << 20

func TestMain(m *testing.M) {
	lab.Serve()
	os.Exit(m.Run())
}

// startCapped starts a process that crashes if it takes this much more memory than
// it began with.
func startCapped(t *testing.T, bytes int, env ...string) *lab.Process {
	p := lab.Loopback(t).With("FI_LOG_LEVEL=warn").With(env...).Start()
	capMemory.Run(p, bytes)
	return p
}

var capMemory = lab.NewTask("cap memory", func(_ context.Context, _ *lab.Rank, bytes int) error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var other, dataPages int
	if _, err := fmt.Sscan(string(statm), &other, &other, &other, &other, &other, &dataPages); err != nil {
		return err
	}
	debug.SetMemoryLimit(int64(bytes) * 3 / 4) // so that only what is live counts
	limit := uint64(dataPages*os.Getpagesize() + bytes)
	return unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit})
})

func TestTheCapHolds(t *testing.T) {
	p := startCapped(t, 64*mib)
	mapMemory.Run(p, 16*mib)
	require.ErrorContains(t, mapMemory.Start(p, 64*mib).Err(), unix.ENOMEM.Error())
}

var mapMemory = lab.NewTask("map memory", func(_ context.Context, _ *lab.Rank, bytes int) error {
	_, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	return err
})

// isRefusal is nil if err is ErrLimit and holds each of the words.
func isRefusal(err error, words ...string) error {
	if !errors.Is(err, fabric.ErrLimit) {
		return errors.Join(errors.New("it was not refused"), err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			return fmt.Errorf("%q is missing from: %w", word, err)
		}
	}
	return nil
}

// exchange shows that two processes still work.
func exchange(from, to *lab.Process) {
	lab.StartStream(from, to, lab.Workload{Sizes: []int{8, mib}, Count: 4}).Finish()
}
