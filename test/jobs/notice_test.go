package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/job"
)

// dieUnderNotice kills a stopped rank that has both a message and a notice on their way to it.
// With no message, there is nothing to report.
var dieUnderNotice = newPart("die under a notice", func(ctx context.Context, world *job.Group, args []string) error {
	pair, err := world.Split(ctx, 0, 0)
	if err != nil {
		return err
	}
	pid := []int{os.Getpid()}
	if world.Rank() == 1 {
		_, errGo := pair.Recv(ctx, 0, 0, nil)
		err = pair.Send(ctx, 0, 0, job.Bytes(pid))
		_, errRecv := world.Recv(ctx, 0, 0, nil)
		return errors.Join(errGo, err, errRecv)
	}
	victim, errPeer := pair.Peer(1)
	errSend := pair.Send(ctx, 1, 0, nil)
	_, errRecv := pair.Recv(ctx, 1, 0, job.Bytes(pid))
	if err := errors.Join(errPeer, errSend, errRecv, victim.Flush(ctx), freeze(pid[0])); err != nil {
		return err
	}
	var want error
	if args[0] == "message" {
		err, want = world.Send(ctx, 1, 0, nil), fabric.ErrPeerLost
	}
	before := victim.Stats().MessagesSent
	err = errors.Join(err, pair.Close())
	if victim.Stats().MessagesSent == before {
		return errors.New("no notice was sent")
	}
	err = errors.Join(err, syscall.Kill(pid[0], syscall.SIGKILL))
	<-victim.Done()
	closing := world.Close()
	fmt.Println(err, errors.Is(closing, want))
	return nil
})

func TestANoticeNeitherHidesALossNorCountsAsOne(t *testing.T) {
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j.Ranks, j.KeepGoing = 2, true
		for _, lost := range []string{"message", "nothing"} {
			assert.Equal(t, []string{"<nil> true"}, linesAfterKill(t, j.Start(t, dieUnderNotice, lost)), lost)
		}
	})
}
