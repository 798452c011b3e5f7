package job

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/launcher"
)

type joiner func(*Group) (*Group, error)

func accepting(ctx context.Context, name string) joiner {
	return func(g *Group) (*Group, error) { return g.Accept(ctx, name) }
}

func connecting(ctx context.Context, name string) joiner {
	return func(g *Group) (*Group, error) { return g.Connect(ctx, name) }
}

func (j joiner) err(g *Group) error {
	_, err := j(g)
	return err
}

// background is derive, to be waited for later.
func background(t *testing.T, members []*Group, join joiner) (wait func() []*Group) {
	done := make(chan []*Group, 1)
	go func() { done <- derive(t, members, join) }()
	return func() []*Group {
		groups := <-done
		require.NotContains(t, groups, (*Group)(nil))
		return groups
	}
}

func awaitName(t *testing.T, g *Group, name string) {
	eventually(t, "the name is published", func() bool {
		entry, _ := g.process.nameDir().Lookup(name)
		return entry.Held
	})
}

// awaitQueue waits until so many clients have come to the server.
func awaitQueue(t *testing.T, server *Group, clients int) {
	eventually(t, "the clients queue", func() bool { return server.Endpoint().Stats().Unmatched.Messages >= clients })
}

func TestConnectedGroupsAddressEachOther(t *testing.T) {
	ctx, dir := patient(t), t.TempDir()
	servers, clients := startJob(t, 2, namesIn(dir), overTCP), startJob(t, 3, namesIn(dir), overTCP)
	connected := background(t, clients, connecting(ctx, "service"))
	both := slices.Concat(background(t, servers, accepting(ctx, "service"))(), connected())
	assert.Equal(t, []int{1, 3, 2}, []int{both[1].Rank(), both[1].Size(), both[1].LocalSize()})
	assert.Equal(t, []int{2, 2, 3}, []int{both[4].Rank(), both[4].Size(), both[4].LocalSize()})

	allSucceed(t, both, func(g *Group) error {
		for to := range g.Size() {
			assert.NoError(t, g.Send(ctx, to, 0, []byte{byte(g.Rank()), byte(to)}))
		}
		for range g.Size() {
			got := make([]byte, 2)
			status, err := g.Recv(ctx, AnySource, 0, got)
			assert.NoError(t, err)
			assert.Equal(t, []byte{byte(status.From), byte(g.Rank())}, got)
		}
		assert.ErrorContains(t, g.Broadcast(ctx, 0, nil), "call Merge")
		merged, err := g.Merge(ctx)
		if err != nil {
			return err
		}
		assert.Equal(t, slices.Index(both, g), merged.Rank())
		sum := []int{merged.Rank()}
		assert.NoError(t, Allreduce(ctx, merged, Sum, sum, sum))
		assert.Equal(t, 10, sum[0])
		return g.Barrier(ctx)
	})
	files, _ := os.ReadDir(dir)
	assert.Empty(t, files)

	require.NoError(t, both[4].Close())
	errs := allFail(t, both[:4], fabric.ErrPeerClosed, barrierIn(ctx))
	assert.ErrorContains(t, errs[0], "broken by remote rank 2")
	assert.ErrorContains(t, errs[2], "broken by rank 2")
}

func TestNamesAreAnyText(t *testing.T) {
	ctx, top := patient(t), t.TempDir()
	ranks := startJob(t, 2, namesIn(filepath.Join(top, "a", "b")))
	names := []string{"a", "A", "a\x00", "../../up", "/", ".", "..", " ", "a\nb", "\xff", "名前 🧵", "%s", strings.Repeat("n", maxName)}
	var serving sync.WaitGroup
	for i, name := range names {
		serving.Go(func() {
			if client, err := ranks[0].Self().Accept(ctx, name); assert.NoError(t, err) {
				assert.NoError(t, client.Send(ctx, 0, 0, []byte{byte(i)}))
			}
		})
	}
	for i, name := range names {
		server, err := ranks[1].Self().Connect(ctx, name)
		require.NoError(t, err)
		got := []byte{0}
		_, err = server.Recv(ctx, 0, 0, got)
		require.NoError(t, err)
		assert.Equal(t, i, int(got[0]))
	}
	serving.Wait()
	files, _ := os.ReadDir(top)
	assert.Len(t, files, 1)
}

func TestClientsQueueOnOneName(t *testing.T) {
	ctx, dir := patient(t), t.TempDir()
	servers, clients := startJob(t, 2, namesIn(dir)), startJob(t, 5, namesIn(dir))
	served := make(chan []error)
	go func() {
		served <- outcomes(clients, func(g *Group) error {
			server, err := g.Self().Connect(ctx, "busy")
			if err != nil {
				return err
			}
			return server.Send(ctx, 1, 0, []byte{byte(g.Rank())})
		})
	}()
	got := make([]byte, len(clients))
	for i := range got {
		_, err := background(t, servers, accepting(ctx, "busy"))()[1].Recv(ctx, 0, 0, got[i:])
		require.NoError(t, err)
	}
	assert.Equal(t, make([]error, len(clients)), <-served)
	assert.ElementsMatch(t, []byte{0, 1, 2, 3, 4}, got)
}

func TestQueuedClientFollowsTheNameToAnotherServer(t *testing.T) {
	ctx, ranks := patient(t), startJob(t, 3, namesIn(t.TempDir()))
	held, err := ranks[0].process.publish(ctx, "moving")
	require.NoError(t, err)
	connected := background(t, []*Group{ranks[2].Self()}, connecting(ctx, "moving"))
	awaitQueue(t, ranks[0], 1)
	held.withdraw()
	require.NoError(t, accepting(ctx, "moving").err(ranks[1].Self()))
	connected()
}

func TestFailureAtRankZeroReachesEveryRank(t *testing.T) {
	ctx, dir := patient(t), t.TempDir()
	holder, ranks := startJob(t, 1, namesIn(dir)), startJob(t, 3, namesIn(dir))
	accepted := background(t, holder, accepting(ctx, "taken"))
	awaitName(t, holder[0], "taken")

	errs := allFail(t, ranks, ErrNameInUse, accepting(ctx, "taken").err)
	assert.EqualError(t, errs[2], `weft: accept: on rank 0: name "taken": the name is in use by a live job`)
	allFail(t, ranks, ErrMismatch, func(g *Group) error { return accepting(ctx, fmt.Sprint(g.Rank()/2)).err(g) })
	for _, join := range []joiner{accepting(ctx, ""), connecting(ctx, "")} {
		for _, err := range outcomes(ranks, join.err) {
			assert.ErrorContains(t, err, "the name is empty")
		}
	}
	background(t, ranks, connecting(ctx, "taken"))() // neither side is the worse for it
	accepted()
}

func TestUnsafeDefaultDirectoryReachesEveryRank(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	ctx, ranks := patient(t), startJob(t, 2)
	require.NoError(t, os.Symlink(t.TempDir(), ranks[0].process.nameDir().Path()))
	allFail(t, ranks, fs.ErrPermission, accepting(ctx, "name").err)
	allFail(t, ranks, fs.ErrPermission, connecting(ctx, "name").err)
}

func TestGivingUpOnAnyRankLeavesTheGroupWhole(t *testing.T) {
	t.Parallel()
	ctx, dir := patient(t), t.TempDir()
	ranks := startJob(t, 3, namesIn(dir))
	for quitter, join := range []func(context.Context, string) joiner{connecting, accepting, connecting} {
		allFail(t, ranks, context.DeadlineExceeded, func(g *Group) error {
			own, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
			defer cancel()
			if g.Rank() != quitter {
				own = ctx
			}
			return join(own, "nobody").err(g)
		})
		allSucceed(t, ranks, barrierIn(ctx))
	}
	files, _ := os.ReadDir(dir)
	assert.Empty(t, files)
}

func TestMemberThatLeavesDuringAcceptEndsItEverywhere(t *testing.T) {
	t.Parallel()
	ctx, ranks := patient(t), startJob(t, 4, namesIn(t.TempDir()))
	go func() {
		awaitName(t, ranks[0], "name")
		ranks[3].Close()
	}()
	errs := outcomes(ranks, accepting(ctx, "name").err)
	for _, err := range errs[:3] {
		assert.ErrorIs(t, err, fabric.ErrPeerClosed)
	}
	assert.ErrorIs(t, errs[3], fabric.ErrClosed)
}

func TestServerOutlastsClientsThatDropOutPartWay(t *testing.T) {
	t.Parallel()
	ctx, dir := patient(t), t.TempDir()
	servers, client := startJob(t, 2, namesIn(dir)), startJob(t, 1, namesIn(dir))[0]
	accepted := background(t, servers, accepting(ctx, "name"))
	awaitName(t, client, "name")
	server, err := client.Endpoint().Connect(ctx, servers[0].Endpoint().Addr())
	require.NoError(t, err)
	queue := client.process.acceptQueue("name")

	for _, text := range [][]byte{[]byte(`{"Version":2}`), client.encodeSideInfo(1)} { // never takes its answer
		_, err = queue.PostSendSync(server, 0, text).Wait(ctx)
		require.NoError(t, err)
	}
	pair, err := client.requestPairing(ctx, ctx, server, queue) // takes it, and never confirms
	require.NoError(t, err)
	pair.close()

	joined, err := client.Connect(ctx, "name")
	require.NoError(t, err)
	allSucceed(t, append(accepted(), joined), barrierIn(ctx))
}

func TestTheTwoSidesMustBeApart(t *testing.T) {
	ctx, g := patient(t), startJob(t, 1, namesIn(t.TempDir()))[0]
	serving, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- accepting(serving, "mirror").err(g) }()
	assert.ErrorContains(t, connecting(ctx, "mirror").err(g), "rank 0 is in the accepting group too")
	cancel()
	assert.ErrorIs(t, <-ended, context.Canceled)
}

// A copy of a name's file is what a file system whose locks are local shows elsewhere.
func TestUnlockedNameIsStaleOnlyIfItsJobHasEnded(t *testing.T) {
	ctx, here, there := patient(t), t.TempDir(), t.TempDir()
	holder, ranks := startJob(t, 1, namesIn(there))[0], startJob(t, 2, namesIn(here))
	held, err := holder.process.publish(ctx, "name")
	require.NoError(t, err)
	defer held.withdraw()
	require.NoError(t, os.CopyFS(here, os.DirFS(there)))

	require.ErrorIs(t, accepting(ctx, "name").err(ranks[0].Self()), ErrNameInUse)
	require.NoError(t, holder.Close())
	connected := background(t, []*Group{ranks[1].Self()}, connecting(ctx, "name"))
	require.NoError(t, accepting(ctx, "name").err(ranks[0].Self()))
	connected()
}

func TestLiveJobOutOfReachIsAnError(t *testing.T) {
	t.Parallel()
	ctx, dir := patient(t), t.TempDir()
	server, client := startJob(t, 1, namesIn(dir))[0], startJob(t, 1, namesIn(dir), overTCP)[0]
	held, err := server.process.publish(ctx, "name")
	require.NoError(t, err)
	defer held.withdraw()
	err = connecting(ctx, "name").err(client)
	assert.ErrorIs(t, err, fabric.ErrNoProvider)
	assert.ErrorContains(t, err, "alive but out of reach")
}

// nameServer stands in for a launcher's name service that several jobs share.
type nameServer struct{ names sync.Map }

func (s *nameServer) Publish(_ context.Context, name, value string) error {
	if _, taken := s.names.LoadOrStore(name, value); taken {
		return launcher.ErrTaken
	}
	return nil
}

func (s *nameServer) Lookup(_ context.Context, name string) (string, error) {
	if value, found := s.names.Load(name); found {
		return value.(string), nil
	}
	return "", launcher.ErrNoName
}

func (s *nameServer) Unpublish(_ context.Context, name string) error {
	s.names.Delete(name)
	return nil
}

func TestNamesGoThroughTheLauncherWithNoSharedDirectory(t *testing.T) {
	ctx, service := patient(t), new(nameServer)
	start := func() []*Group { return startJob(t, 1, namesIn(t.TempDir()), func(s *session) { s.names = service }) }
	dead, server, rival, client := start()[0], start(), start()[0], start()[0]
	require.NoError(t, service.Publish(ctx, "name", dead.Endpoint().Addr().Token()))
	require.NoError(t, dead.Close())

	accepted := background(t, server, accepting(ctx, "name"))
	eventually(t, "the stale name is replaced", func() bool { return lookUpIn(service, "name") == server[0].Endpoint().Addr().Token() })
	require.ErrorIs(t, accepting(ctx, "name").err(rival), ErrNameInUse)
	require.NoError(t, connecting(ctx, "name").err(client))
	accepted()
	assert.Empty(t, lookUpIn(service, "name"))
}

func (s *nameServer) SealedWith(string) launcher.Names { return s }
