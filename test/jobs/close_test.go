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
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

// freeze stops a process, and returns when none of its threads runs.
func freeze(pid int) error {
	for ; ; time.Sleep(time.Millisecond) {
		if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil || !lab.Runs(pid) {
			return err
		}
	}
}

var loseMessage = newPart("lose a message", func(ctx context.Context, world *job.Group, _ []string) error {
	pair, err := world.Split(ctx, 0, 0)
	if err != nil {
		return err
	}
	pid := []int{os.Getpid()}
	if world.Rank() == 1 {
		err = errors.Join(pair.Send(ctx, 0, 1, nil), pair.Send(ctx, 0, 0, job.Bytes(pid))) // the first is never received
		_, errRecv := pair.Recv(ctx, 0, 0, nil)
		return errors.Join(err, errRecv)
	}
	_, errRecv := pair.Recv(ctx, 1, 0, job.Bytes(pid))
	victim, errPeer := pair.Peer(1)
	if err := errors.Join(errRecv, errPeer); err != nil {
		return err
	}
	err = errors.Join(freeze(pid[0]), pair.Send(ctx, 1, 0, nil), syscall.Kill(pid[0], syscall.SIGKILL))
	<-victim.Done()
	errPair, report := pair.Close(), world.Close()
	fmt.Println(errors.Join(err, errPair, expect(report, fabric.ErrPeerLost)), strings.Contains(fmt.Sprint(report), "(world rank 1)"))
	return nil
})

func TestCloseReportsALossAfterAnotherGroupHasClosed(t *testing.T) {
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j.Ranks, j.KeepGoing = 2, true
		assert.Equal(t, []string{"<nil> true"}, linesAfterKill(t, j.Start(t, loseMessage)))
	})
}
