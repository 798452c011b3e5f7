//go:build lab

package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

// rejoin has the ranks form one brief job after another.
var rejoin = newPart("rejoin", func(ctx context.Context, world *job.Group, args []string) error {
	rank, size, runs := world.Rank(), world.Size(), numbers(args)[0]
	for run := range runs {
		brief, err := job.Join(ctx, job.Config{Rank: &rank, Size: size, Rendezvous: fmt.Sprint("198.18.0.1:", 7000+run)})
		if err == nil {
			err = errors.Join(passOn(ctx, brief, run), brief.Barrier(ctx), brief.Close())
		}
		if err != nil {
			return fmt.Errorf("rank %d, run %d: %w", rank, run, err)
		}
	}
	fmt.Println("done")
	return nil
})

func passOn(ctx context.Context, g *job.Group, run int) error {
	const size = 1000
	next, previous, buf := (g.Rank()+1)%g.Size(), (g.Rank()+g.Size()-1)%g.Size(), make([]byte, size)
	if err := g.Send(ctx, next, 0, lab.Payload(run*g.Size()+g.Rank(), size)); err != nil {
		return err
	}
	status, err := g.Recv(ctx, previous, 0, buf)
	if err != nil {
		return err
	}
	return lab.CheckPayload(buf[:status.Len], run*g.Size()+previous, size)
}

func TestJobsMayCloseStraightAfterABarrier(t *testing.T) {
	j := jobtest.Job{Ranks: 4, Cluster: lab.NewCluster(t, 2, 2), Env: []string{"WEFT_KEY=k"}}
	assert.Equal(t, slices.Repeat([]string{"done"}, 4), j.Run(t, rejoin, "50"))
}
