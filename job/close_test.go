package job

import (
	"errors"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestLargeSendFailsIfItsReceiverClosesTheGroupInstead(t *testing.T) {
	for _, options := range [][]func(*session){nil, {overTCP}} {
		ctx, worlds := patient(t), startJob(t, 4, options...)
		parts, data := firstRanks(ctx, t, worlds, 4), make([]byte, 1<<20)
		waited := make(chan error)
		go func() { waited <- parts[3].Send(ctx, 0, 0, data) }() // no neighbour of rank 0's
		posted := parts[1].PostSend(0, 0, data)
		awaitQueue(t, worlds[0], 2)

		require.NoError(t, parts[0].Close())
		assert.ErrorIs(t, <-waited, fabric.ErrPeerClosed)
		eventually(t, "both are dropped", func() bool { return worlds[0].Endpoint().Stats().Unmatched.Messages == 0 })
		require.NoError(t, worlds[0].Send(ctx, 1, 0, nil))
		_, err := worlds[1].Recv(ctx, 0, 0, nil)
		require.NoError(t, err)
		_, err = posted.Wait(ctx)
		assert.ErrorIs(t, err, fabric.ErrPeerClosed)
	}
}

// A program may exit as soon as Close returns, and the launcher may not be asked after it.
func TestClosingTheWorldWithdrawsNamesFirst(t *testing.T) {
	for range 5 {
		ctx, dir, service := patient(t), t.TempDir(), new(nameServer)
		g := startJob(t, 1, namesIn(dir), func(s *session) { s.names = service })[0]
		ended := make(chan error)
		go func() { ended <- accepting(ctx, "name").err(g.Self()) }()
		eventually(t, "the launcher has the name", func() bool { return lookUpIn(service, "name") != "" })

		require.NoError(t, g.Close())
		assert.Empty(t, lookUpIn(service, "name"))
		files, _ := os.ReadDir(dir)
		assert.Empty(t, files)
		assert.ErrorIs(t, <-ended, fabric.ErrClosed)
		assert.ErrorIs(t, accepting(ctx, "name").err(g.Self()), fabric.ErrClosed)
	}
}

func TestRanksCloseCleanlyWheneverEachIsDone(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 9))
	for _, options := range [][]func(*session){nil, {overTCP}} {
		for _, trial := range trials {
			size := 2 + random.IntN(6)
			ctx, worlds := patient(t), startJob(t, size, options...)
			run := trial.prepare(size, random.IntN(size), trial.lengths[random.IntN(len(trial.lengths))])
			allSucceed(t, worlds, func(g *Group) error {
				used, errUsed := g.Split(ctx, 0, -g.Rank())
				unused, errUnused := g.Split(ctx, 0, g.Rank()%3)
				if err := errors.Join(errUsed, errUnused); err != nil {
					return err
				}
				return errors.Join(run(ctx, used), used.Close(), unused.Close(), g.Close())
			})
		}
	}
}

func TestMergeThatIsRefusedAsBusyIsHarmless(t *testing.T) {
	ctx, ranks := patient(t), startJob(t, 2, namesIn(t.TempDir()))
	accepted := background(t, []*Group{ranks[0].Self()}, accepting(ctx, "name"))
	client, err := ranks[1].Self().Connect(ctx, "name")
	require.NoError(t, err)
	server := accepted()[0]
	merged := background(t, []*Group{server}, func(g *Group) (*Group, error) { return g.Merge(ctx) })
	eventually(t, "it is merging", func() bool { return server.coll.phase.Load()%2 == 1 })
	_, err = server.Merge(ctx)
	require.ErrorIs(t, err, errBusy)

	second, err := client.Merge(ctx)
	require.NoError(t, err)
	first := merged()[0]
	allSucceed(t, []*Group{first, second}, barrierIn(ctx))
	require.NoError(t, second.Close())
	assert.ErrorIs(t, first.Barrier(ctx), fabric.ErrPeerClosed)
}
