package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/jobtest"
	"github.com/weft-fabric/weft/job"
)

// awaitPendingNotice waits until the job itself has a send under way.
func awaitPendingNotice(ctx context.Context, world *job.Group) error {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		var pending strings.Builder
		if err := world.Endpoint().Dump(&pending); err != nil {
			return err
		}
		for line := range strings.Lines(pending.String()) {
			if strings.Contains(line, "send") && strings.Contains(line, "/notices") {
				return nil
			}
		}
	}
	return ctx.Err()
}

// Closing a group with a large message unreceived makes a notice wait for its sender.
var dieUnderNotice = newPart("die under a notice", func(ctx context.Context, world *job.Group, _ []string) error {
	pair, err := world.Split(ctx, 0, 0)
	if err != nil {
		return err
	}
	pid := []int{os.Getpid()}
	if world.Rank() == 1 {
		pair.PostSend(0, 1, make([]byte, 1<<20))
		err = pair.Send(ctx, 0, 0, job.Bytes(pid))
		_, errRecv := world.Recv(ctx, 0, 0, nil)
		return errors.Join(err, errRecv)
	}
	_, errRecv := pair.Recv(ctx, 1, 0, job.Bytes(pid))
	victim, errPeer := pair.Peer(1)
	if err := errors.Join(errRecv, errPeer); err != nil {
		return err
	}
	err = errors.Join(freeze(pid[0]), world.Send(ctx, 1, 0, nil), pair.Close(), awaitPendingNotice(ctx, world), syscall.Kill(pid[0], syscall.SIGKILL))
	<-victim.Done()
	fmt.Println(errors.Join(err, expect(world.Close(), fabric.ErrPeerLost)))
	return nil
})

func TestCloseReportsALossThatOnlyANoticeHasMet(t *testing.T) {
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j.Ranks, j.KeepGoing = 2, true
		assert.Equal(t, []string{"<nil>"}, linesAfterKill(t, j.Start(t, dieUnderNotice)))
	})
}
