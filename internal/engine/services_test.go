package engine

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

type emptyJob struct{}

func (emptyJob) Run()  {}
func (emptyJob) Done() {}

func TestADiscardFromAnyPeerCanBeAwaitedWhileJobsAreQueued(t *testing.T) {
	_, a, _ := newRig(t)
	e := a.e
	discard := e.Discard(Foreground, Selector{Tag: 1})
	e.workers.starting = true // so that no worker takes the job
	a.task.Offload(schedule.Job{Work: emptyJob{}})
	assert.False(t, discard.Done())
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := discard.Wait(ctx)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestTheCallerWaitsForTheBuffersOfAVectorAtomic(t *testing.T) {
	r, a, b := newRig(t)
	region, err := b.e.Register(make([]byte, 8), rma.RemoteAtomic)
	require.NoError(t, err)
	old, err := unix.Mmap(-1, 0, 8, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(old)) }()
	require.False(t, memory.Resident(old))
	request := a.PostVector(region.Key(), rma.Vector{Op: rma.Read, Element: 8, Old: old})
	assert.True(t, memory.Resident(old), "the answer would wait for the page with the lock held")
	r.succeed(request)
}

func TestANoticeWaitsWhileEndedPeersOverdrawTheBudget(t *testing.T) {
	d := newDuo(t, 1, false)
	server := d.ends[1]
	region, err := server.Register(make([]byte, 8), rma.RemoteWrite)
	require.NoError(t, err)
	earlier := credit.NewReceiver(server.budget)
	earlier.Hold(credit.Overhead)
	earlier.Close(server.config.UnmatchedBudget + 2*credit.MaxOverdraft)
	require.True(t, server.budget.Overdrawn())

	d.peers[1].end(errs.ErrClosed) // which was given a floor
	p := d.meet(0)
	write := p.PostTransfer(Foreground, rma.Batch{Write: true, Key: region.Key(), Notifies: true}, []rma.Segment{{Buf: simBytes[:8]}})
	d.pass(2 * time.Second)
	require.True(t, write.pending() && p.rma.Initiator.AwaitsCredit())
	assert.Zero(t, server.totals.Unmatched.Messages)

	earlier.Release(credit.Overhead)
	require.NoError(t, d.await(t, write.op))
	assert.Equal(t, 1, server.totals.Unmatched.Messages)
}

func TestAPeerWhoseDialCrossesThatOfADrainingEndpointIsTold(t *testing.T) {
	crossed := 0
	for seed := range uint64(20) {
		s := newSim(t, 1+seed)
		server, client := s.hosts[0], s.hosts[1]
		require.NoError(t, server.e.beginDrain())
		server.peer.start()
		client.peer.start()
		s.until("a connection", func() bool {
			return server.peer.paths.Connector.Connected() && client.peer.paths.Connector.Connected()
		})
		if !server.e.drain.isOver() {
			crossed++
			s.until("word of the drain", func() bool { return client.peer.drain.told })
		}
	}
	assert.Positive(t, crossed)
}
