package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/weft-fabric/weft/internal/cli/bench"
	"github.com/weft-fabric/weft/internal/launch/launcher"
	"github.com/weft-fabric/weft/job"
)

// isRank reports whether a launcher has started the other side too.
func (c *benchCommand) isRank() bool {
	_, size, launched := launcher.Detect(os.Getenv)
	return (launched || size > 0) && size != 1 && !c.child && !c.hasOtherSide()
}

// measureAsRank has the first of two ranks send and report.
func (c *benchCommand) measureAsRank(ctx context.Context, out io.Writer) (err error) {
	world, err := job.Join(ctx, job.Config{JoinTimeout: c.joinTimeout})
	if err != nil {
		return err
	}
	defer closeAfter(world, &err)
	if err := c.runRank(ctx, world, out); err != nil {
		// Once the group is closed the other rank fails too, and the launcher may end this one.
		fmt.Fprintln(os.Stderr, "weft bench:", err)
		return errReported
	}
	return nil
}

func (c *benchCommand) runRank(ctx context.Context, world *job.Group, out io.Writer) error {
	first := world.Rank() == 0
	if world.Size() != 2 {
		if !first {
			return nil // the first rank reports it
		}
		return fmt.Errorf("this job has %s; start 2, or set WEFT_SIZE=1 for each to measure its own host", counted(world.Size(), "rank"))
	}
	if c.pin {
		if err := pinRank(first); err != nil {
			return err
		}
	}
	peer, err := world.Peer(1 - world.Rank())
	if err != nil {
		return err
	}
	if !first {
		return bench.Run(ctx, world.Endpoint(), peer, bench.Receiver, c.plan, ignoreResult)
	}
	if err := c.checkChartFile(); err != nil {
		return err
	}
	return c.measure(ctx, world.Endpoint(), peer, bench.Sender, out)
}
