package job

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/launcher"
	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

var joinFabric = fabric.Config{Provider: "shm,tcp", TCPInterface: "lo", Key: "a key"}

// rendezvousConfigs returns a Config for each rank of a job.
func rendezvousConfigs(size int) []Config {
	address := testenv.HostPort()
	configs := make([]Config, size)
	for rank := range configs {
		configs[rank] = Config{Fabric: joinFabric, Rendezvous: address, Rank: &rank, Size: size}
	}
	return configs
}

func openSessions(t *testing.T, configs ...Config) ([]*session, []error) {
	sessions, errs := make([]*session, len(configs)), make([]error, len(configs))
	var joining sync.WaitGroup
	for i, config := range configs {
		joining.Go(func() {
			sessions[i], errs[i] = openSession(t.Context(), config)
			if errs[i] == nil {
				t.Cleanup(func() { assert.NoError(t, sessions[i].close()) })
			}
		})
	}
	joining.Wait()
	return sessions, errs
}

func TestEveryRankLearnsEveryAddress(t *testing.T) {
	for _, size := range []int{1, 2, 3, 8, 13} {
		sessions, errs := openSessions(t, rendezvousConfigs(size)...)
		require.Equal(t, make([]error, size), errs)
		for rank, s := range sessions {
			assert.Equal(t, rank, s.rank)
			require.Equal(t, size, s.addrs.size())
			for other, theirs := range sessions {
				addr, err := s.addrs.addr(other)
				require.NoError(t, err)
				assert.Equal(t, theirs.ep.Addr(), addr)
				found, _ := s.addrs.rankOf(addr)
				assert.Equal(t, other, found)
			}
			_, found := s.addrs.rankOf(fabric.Addr{})
			assert.False(t, found)
		}
	}
}

func TestTheFirstDeadlineEndsARendezvousForAll(t *testing.T) {
	for _, hasty := range []int{0, 2} {
		t.Run(fmt.Sprint("rank ", hasty), func(t *testing.T) {
			t.Parallel()
			configs := rendezvousConfigs(4)
			configs[hasty].JoinTimeout = 2 * time.Second
			_, errs := openSessions(t, configs[:3]...)
			for _, err := range errs {
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.ErrorContains(t, err, "rank 3 did not arrive")
			}
		})
	}
}

func TestARendezvousRefusesRanksThatDisagree(t *testing.T) {
	t.Run("on the size", func(t *testing.T) {
		configs := rendezvousConfigs(2)
		configs[1].Size = 3
		_, errs := openSessions(t, configs...)
		for _, err := range errs {
			assert.ErrorContains(t, err, "rank 1 counts 3 ranks and rank 0 counts 2")
		}
	})
	t.Run("on who is who", func(t *testing.T) {
		configs := rendezvousConfigs(3)
		_, errs := openSessions(t, configs[0], configs[1], configs[1])
		for _, err := range errs {
			assert.ErrorContains(t, err, "two processes are rank 1")
		}
	})
	t.Run("on the key", func(t *testing.T) {
		configs := rendezvousConfigs(2)
		ctx, cancel := context.WithCancel(t.Context())
		zero := make(chan error)
		go func() {
			_, err := openSession(ctx, configs[0])
			zero <- err
		}()
		configs[1].Fabric.Key = "a secret"
		_, err := openSession(ctx, configs[1])
		assert.ErrorIs(t, err, fabric.ErrAuth)
		assert.NotContains(t, err.Error(), "a secret")
		cancel()
		assert.ErrorIs(t, <-zero, context.Canceled)
	})
}

// A board is a bootstrap between goroutines.
type board struct {
	texts   []string
	arrived sync.WaitGroup
}

type boardRank struct {
	*board
	rank int
}

func (b boardRank) Exchange(_ context.Context, text string, wanted []int) (texts []string, _ error) {
	b.texts[b.rank] = text
	b.arrived.Done()
	b.arrived.Wait()
	for _, rank := range wanted {
		texts = append(texts, b.texts[rank])
	}
	return texts, nil
}

func (boardRank) Close(context.Context) error { return nil }

func TestWhatARankHandsItsLauncherLetsNobodyIn(t *testing.T) {
	ranks := &board{texts: make([]string, 2)}
	ranks.arrived.Add(2)
	var joining sync.WaitGroup
	for rank := range 2 {
		ep, err := fabric.Open(joinFabric)
		require.NoError(t, err)
		defer ep.Close()
		joining.Go(func() {
			_, err := exchangeAddresses(t.Context(), ep, &launcher.Launcher{Rank: rank, Size: 2, Bootstrap: boardRank{ranks, rank}})
			assert.NoError(t, err)
		})
	}
	joining.Wait()

	watcher, err := fabric.Open(joinFabric)
	require.NoError(t, err)
	defer watcher.Close()
	addrs, err := watcher.Invite().Accept(ranks.texts[0])
	require.NoError(t, err)
	token, err := fabric.ParseAddr("weft1" + ranks.texts[0][strings.LastIndex(ranks.texts[0], ":"):])
	require.NoError(t, err)
	for _, addr := range append(addrs, token) {
		_, err = watcher.Connect(t.Context(), addr)
		assert.ErrorIs(t, err, fabric.ErrAuth)
	}
}

func TestEveryRankNamesOneThatFailsAfterArriving(t *testing.T) {
	const size = 7
	for _, fault := range []string{"was lost", "arrived, but does not answer"} {
		for _, victim := range []int{0, 3, 4, 6} { // the root, a leaf, a branch and a leaf below that
			t.Run(fmt.Sprint("rank ", victim, " ", fault), func(t *testing.T) {
				t.Parallel()
				var endpoints []*fabric.Endpoint
				for range size {
					ep, err := fabric.Open(joinFabric)
					require.NoError(t, err)
					defer ep.Close()
					endpoints = append(endpoints, ep)
				}
				ranks := &board{texts: make([]string, size)}
				ranks.texts[victim] = endpoints[victim].Invite().Text()
				ranks.arrived.Add(size - 1)
				// Handshakes come first, so that the timers have only messages to wait for.
				for rank := 1; rank < size; rank++ {
					if parent := (tree{rank: rank}).parent(); rank != victim && parent != victim {
						_, err := endpoints[rank].Connect(t.Context(), endpoints[parent].Addr())
						require.NoError(t, err)
					}
				}
				timeout := time.Second
				if fault == "was lost" {
					timeout = time.Minute
					require.NoError(t, endpoints[victim].Close())
				}
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				var joining sync.WaitGroup
				for rank, ep := range endpoints {
					if rank != victim {
						joining.Go(func() {
							_, err := exchangeAddresses(ctx, ep, &launcher.Launcher{Rank: rank, Size: size, Bootstrap: boardRank{ranks, rank}})
							launcher.CloseWithin(ep, launcher.BriefClose)
							assert.ErrorContains(t, err, fmt.Sprint("rank ", victim, " ", fault), "at rank %d", rank)
						})
					}
				}
				joining.Wait()
			})
		}
	}
}

func TestJoinSettings(t *testing.T) {
	t.Setenv("WEFT_RANK", ` "010"`+"\r")
	t.Setenv("WEFT_SIZE", "10")
	_, err := Join(t.Context(), Config{})
	assert.ErrorContains(t, err, "a job of 10 has no rank 10")

	t.Setenv("WEFT_SIZE", "0")
	t.Setenv("WEFT_JOIN_TIMEOUT", "soon")
	assert.ErrorContains(t, CheckSettings(), `WEFT_SIZE="0"`)
	assert.ErrorContains(t, CheckSettings(), `WEFT_JOIN_TIMEOUT="soon"`)
}
