package test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestShmCopiesTwiceWhereSeccompForbidsDirectCopies(t *testing.T) {
	t.Parallel()
	large := lab.Workload{Sizes: []int{16 * mib}, Count: 3, Window: 2}
	for name, filtered := range map[string]struct{ early, late []int }{
		"on both sides":              {early: []int{0, 1}},
		"on the side that connects":  {early: []int{0}},
		"on the side that listens":   {early: []int{1}},
		"after direct copies worked": {late: []int{0, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			pair := []*lab.Process{shm.host(t).Spawn(), shm.host(t).Spawn()}
			forbidIn := func(sides []int) {
				for _, side := range sides {
					forbidDirectCopies.Run(pair[side], lab.None{})
				}
			}
			forbidIn(filtered.early)
			pair[0].Open()
			pair[1].Open()
			require.NoError(t, pair[0].Connect(pair[1]))
			converse(pair[0], pair[1])
			forbidIn(filtered.late)

			startDuplex(pair[0], pair[1], large).finish()
			for _, p := range pair {
				assert.LessOrEqual(t, len(p.Logged("level=WARN")), 1)
			}
			for _, side := range slices.Concat(filtered.early, filtered.late) {
				assert.NotEmpty(t, pair[side].Logged("level=WARN", "not permitted"), "side %d never met its filter", side)
			}
		})
	}
}

// forbidDirectCopies does what a container runtime's default profile may do.
var forbidDirectCopies = lab.NewTask("forbid direct copies", func(context.Context, *lab.Rank, lab.None) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the system call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PROCESS_VM_READV, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PROCESS_VM_WRITEV, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	}
	if err := lab.Seccomp(filter); err != nil {
		return err
	}
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); !errors.Is(err, unix.EPERM) {
		return errors.New("the filter has no effect")
	}
	return nil
})
