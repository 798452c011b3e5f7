package job

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

// patience bounds every test. It is long so that only a hang reaches it.
const patience = 60 * time.Second

// patient returns a context that fails the test if it runs out.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(func() {
		assert.NoError(t, ctx.Err(), "something hung")
		cancel()
	})
	return ctx
}

// startJob makes the worlds of a job inside this process. None is connected yet.
func startJob(t *testing.T, size int, options ...func(*session)) []*Group {
	t.Helper()
	sessions, tokens := make([]*session, size), make([]string, size)
	for rank := range sessions {
		s := &session{rank: rank, config: Config{Fabric: fabric.Config{Provider: "shm", TCPInterface: "lo"}}}
		for _, option := range options {
			option(s)
		}
		var err error
		s.ep, err = fabric.Open(s.config.Fabric)
		require.NoError(t, err)
		sessions[rank], tokens[rank] = s, s.ep.Addr().Token()
	}
	worlds := make([]*Group, size)
	for rank, s := range sessions {
		s.addrs = newAddressTable(tokens)
		var err error
		worlds[rank], err = newWorld(t.Context(), s)
		require.NoError(t, err)
	}
	t.Cleanup(func() { together(worlds, func(g *Group) { g.Close() }) })
	return worlds
}

func overTCP(s *session) { s.config.Fabric.Provider = "tcp" }

func namesIn(dir string) func(*session) { return func(s *session) { s.config.NameDir = dir } }

// together runs a function for each member at once.
func together(members []*Group, run func(*Group)) {
	var running sync.WaitGroup
	for _, g := range members {
		running.Go(func() { run(g) })
	}
	running.Wait()
}

// outcomes runs a function for each member at once, and lists their errors in order.
func outcomes(members []*Group, run func(*Group) error) []error {
	errs := make([]error, len(members))
	var running sync.WaitGroup
	for i, g := range members {
		running.Go(func() { errs[i] = run(g) })
	}
	running.Wait()
	return errs
}

// derive has each member make a group, which must succeed.
func derive(t *testing.T, members []*Group, newGroup func(*Group) (*Group, error)) []*Group {
	groups := make([]*Group, len(members))
	together(members, func(g *Group) {
		var err error
		groups[g.Rank()], err = newGroup(g)
		assert.NoError(t, err)
	})
	return groups
}

func allSucceed(t *testing.T, members []*Group, run func(*Group) error) {
	t.Helper()
	for _, err := range outcomes(members, run) {
		require.NoError(t, err)
	}
}

func allFail(t *testing.T, members []*Group, want error, run func(*Group) error) []error {
	t.Helper()
	errs := outcomes(members, run)
	for i, err := range errs {
		require.ErrorIs(t, err, want, "rank %d", members[i].Rank())
	}
	return errs
}

func barrierIn(ctx context.Context) func(*Group) error {
	return func(g *Group) error { return g.Barrier(ctx) }
}

// noise returns bytes that depend only on the seed.
func noise(seed, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(length)}).Read(data)
	return data
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, patience, time.Millisecond, what)
}
