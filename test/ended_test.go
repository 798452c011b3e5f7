package test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

type clientsOrder struct {
	Server         string
	Count          int
	Messages, Size int
}

// clients keeps the endpoints of openClients from the collector.
var clients []*fabric.Endpoint

var openClients = lab.NewRole("open clients", func(ctx context.Context, _ *lab.Rank, order clientsOrder) (tokens []string, _ error) {
	server, err := fabric.ParseAddr(order.Server)
	for i := 0; err == nil && i < order.Count; i++ {
		var e *fabric.Endpoint
		e, err = fabric.Open(fabric.Config{})
		if err == nil {
			_, err = e.Connect(ctx, server)
			clients, tokens = append(clients, e), append(tokens, e.Addr().Token())
		}
	}
	return tokens, err
})

var awaitManyDeaths = lab.NewTask("await many deaths", func(ctx context.Context, r *lab.Rank, tokens []string) error {
	var requests []fabric.Request
	for tag := range fabric.Tag(16) {
		for _, token := range tokens {
			requests = append(requests, r.Peer(token).PostRecv(tag, nil))
		}
	}
	r.Step()
	for _, request := range requests {
		if _, err := request.Wait(ctx); !errors.Is(err, fabric.ErrPeerLost) {
			return fmt.Errorf("a receive gave %q", fmt.Sprint(err))
		}
	}
	return nil
})

// It is not parallel, since thousands of exits keep the kernel busy.
func TestThousandsOfDeathsEndTheirOperationsInTime(t *testing.T) {
	const each = 100
	for _, m := range []medium{shm, tcp} {
		t.Run(m.name, func(t *testing.T) {
			host := m.host(t).With("FI_LOG_LEVEL=")
			server := host.Start()
			victims, tokens := make([]*lab.Process, fullOr(4000, 300)/each), []string{}
			for i := range victims {
				victims[i] = host.Spawn()
				tokens = append(tokens, openClients.Run(victims[i], clientsOrder{Server: server.Token, Count: each})...)
			}
			waiting := awaitManyDeaths.Start(server, tokens)
			waiting.AwaitStep()
			for _, victim := range victims {
				victim.Kill()
			}
			killed := time.Now()
			waiting.Wait()
			t.Logf("the last of %d peers' receives ended %v after the last exit", len(tokens), time.Since(killed))
			assert.Less(t, time.Since(killed), time.Second+grace)
		})
	}
}

// visit connects again and again. Each time it leaves messages and closes, and it returns
// how many times Close said that they were delivered.
var visit = lab.NewRole("visit", func(ctx context.Context, r *lab.Rank, order clientsOrder) (delivered int, _ error) {
	server, err := fabric.ParseAddr(order.Server)
	for i := 0; err == nil && i < order.Count; i++ {
		var peer *fabric.Peer
		peer, err = r.Endpoint().Connect(ctx, server)
		if err != nil {
			break
		}
		for range order.Messages {
			peer.PostSend(unreceivedTag, make([]byte, order.Size))
		}
		if peer.Close() == nil {
			delivered++
		}
	}
	return delivered, err
})

var countLeftovers = lab.NewRole("count leftovers", func(ctx context.Context, r *lab.Rank, _ lab.None) (count int, _ error) {
	leftover, buf := fabric.Match{Tag: unreceivedTag}, make([]byte, 4*kib)
	for ; ; count++ {
		if _, waiting := r.Endpoint().Peek(leftover); !waiting {
			return count, nil
		}
		if _, err := r.Endpoint().Recv(ctx, leftover, buf); err != nil {
			return count, err
		}
	}
})

func TestLeftoversAreBoundedAndLockNobodyOut(t *testing.T) {
	const budget = mib
	orders := []clientsOrder{{Count: 300, Messages: 40, Size: 4 * kib}}
	if inFull {
		orders = append(orders, clientsOrder{Count: (budget + credit.MaxOverdraft) / (4 * kib), Messages: 1, Size: 8}) // each is charged more than that
	}
	onMedia(t, func(t *testing.T, host lab.Host) {
		host = host.With("FI_LOG_LEVEL=", "WEFT_LINGER=1ms", fmt.Sprint("WEFT_UNMATCHED_BUDGET=", budget))
		for _, order := range orders {
			server, client := host.Start(), host.Start()
			before := liveHeap.Run(server, lab.None{})
			order.Server = server.Token
			delivered := visit.Run(client, order)
			require.Less(t, delivered, order.Count, "the budget should have run out")
			assert.Less(t, liveHeap.Run(server, lab.None{})-before, budget+credit.MaxOverdraft+2*credit.Floor)

			newcomer := host.Start()
			require.NoError(t, newcomer.Connect(server))
			converse(newcomer, server)
			assert.GreaterOrEqual(t, countLeftovers.Run(server, lab.None{}), delivered*order.Messages)
		}
	}, shm, tcp)
}
