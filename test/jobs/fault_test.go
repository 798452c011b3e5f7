package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

// mapEmptyFile returns memory of which every access faults.
func mapEmptyFile(dir string, size int) ([]byte, error) {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
}

// A bufferUser calls a collective. Root matters only to Broadcast and Scatter.
type bufferUser func(ctx context.Context, g *job.Group, root int, in, out []byte) error

var bufferUsers = []bufferUser{
	func(ctx context.Context, g *job.Group, _ int, in, out []byte) error {
		return job.Allreduce(ctx, g, job.Xor, in, out)
	},
	func(ctx context.Context, g *job.Group, _ int, in, out []byte) error { return g.Alltoall(ctx, in, out) },
	func(ctx context.Context, g *job.Group, _ int, in, out []byte) error {
		return g.Allgather(ctx, in[:len(in)/g.Size()], out)
	},
	func(ctx context.Context, g *job.Group, root int, in, out []byte) error {
		if g.Rank() == root {
			return g.Broadcast(ctx, root, in)
		}
		return g.Broadcast(ctx, root, out)
	},
	func(ctx context.Context, g *job.Group, root int, in, out []byte) error {
		return g.Scatter(ctx, root, in, out[:len(in)/g.Size()])
	},
	func(ctx context.Context, g *job.Group, _ int, in, out []byte) error {
		_, err := job.PostReduceScatter(g, job.Xor, in, out[:len(in)/g.Size()]).Wait(ctx)
		return err
	},
	func(ctx context.Context, g *job.Group, _ int, in, out []byte) error {
		return job.Allreduce(ctx, g, job.SumBFloat16, halvesOf(in), halvesOf(out))
	},
	func(ctx context.Context, g *job.Group, _ int, in, out []byte) error {
		return g.Allgatherv(ctx, blocksOf(g, in)[0], blocksOf(g, out))
	},
	func(ctx context.Context, g *job.Group, _ int, in, out []byte) error {
		return g.Alltoallv(ctx, blocksOf(g, in), blocksOf(g, out))
	},
}

func blocksOf(g *job.Group, data []byte) [][]byte {
	return slices.Collect(slices.Chunk(data, len(data)/g.Size()))
}

func halvesOf(data []byte) []uint16 {
	return unsafe.Slice((*uint16)(unsafe.Pointer(&data[0])), len(data)/2)
}

// useBadMemory gives each collective a bad input and a bad output, on a rank that acts for
// another on the hypercube, on that other, and on one that is alone there.
var useBadMemory = newPart("use bad memory", func(ctx context.Context, world *job.Group, args []string) error {
	ctx, cancel := context.WithTimeout(ctx, lab.Patience)
	defer cancel()
	try := func(use bufferUser, size, culprit int, badInput bool) error {
		g, err := world.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		defer g.Close()
		in, out, root := make([]byte, size), make([]byte, size), culprit
		bad := &in
		if !badInput {
			bad, root = &out, (culprit+1)%g.Size()
		}
		if g.Rank() == culprit {
			*bad, err = mapEmptyFile(args[0], size)
			if err != nil {
				return err
			}
		}
		err = use(ctx, g, root, in, out)
		if err == nil && g.Rank() != culprit {
			err = g.Barrier(ctx) // it had done its part
		}
		if broken, _ := errors.AsType[*job.BrokenError](err); broken == nil || broken.Rank != culprit {
			return errors.Join(errors.New("it should name the rank"), err)
		}
		return errors.Join(expect(err, fabric.ErrFault), world.Barrier(ctx))
	}
	for i, use := range bufferUsers {
		for _, size := range []int{5 * 8, 5 * 64 << 10} {
			for culprit := range 3 {
				for _, badInput := range []bool{true, false} {
					if err := try(use, size, culprit, badInput); err != nil {
						return fmt.Errorf("collective %d of %d bytes, rank %d, bad input %v: %w", i, size, culprit, badInput, err)
					}
				}
			}
		}
	}
	return nil
})

func TestBadMemoryFailsACollectiveOnEveryRank(t *testing.T) {
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j.Ranks = 5
		assert.Empty(t, j.Run(t, useBadMemory, t.TempDir()))
	})
}
