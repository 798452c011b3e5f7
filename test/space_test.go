package test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

var closeASpace = lab.NewTask("close a space", func(ctx context.Context, r *lab.Rank, token string) error {
	space, from := r.Endpoint().OpenSpace("brief"), r.Peer(token)
	waiting := space.PostRecv(fabric.Match{Tag: 2}, nil)
	r.Step()
	if _, err := space.Probe(ctx, fabric.Match{From: from, Tag: 1}); err != nil {
		return err
	}
	if err := space.Close(); err != nil {
		return err
	}
	for _, request := range []fabric.Request{waiting, space.PostRecv(fabric.Match{From: from, Tag: 1}, nil)} {
		if _, err := request.Wait(ctx); !errors.Is(err, fabric.ErrClosed) {
			return fmt.Errorf("a receive gave %q", fmt.Sprint(err))
		}
	}
	return nil
})

var sendToAClosingSpace = lab.NewTask("send to a closing space", func(ctx context.Context, r *lab.Rank, token string) error {
	space, to := r.Endpoint().OpenSpace("brief"), r.Peer(token)
	for _, when := range []string{"before", "after"} {
		if err := space.Send(ctx, to, 1, make([]byte, mib)); !errors.Is(err, fabric.ErrPeerClosed) {
			return fmt.Errorf("a send from %s the Close gave %q", when, fmt.Sprint(err))
		}
	}
	for range 20_000 { // several times the budget
		if err := space.Send(ctx, to, 1, nil); err != nil {
			return err
		}
	}
	return to.Flush(ctx)
})

var countUnmatched = lab.NewRole("count unmatched", func(_ context.Context, r *lab.Rank, _ lab.None) (int, error) {
	return r.Endpoint().Stats().Unmatched.Messages, nil
})

func TestAClosedSpaceRefusesForGoodAndKeepsNothing(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		a, b := connected(t, host, host.With("WEFT_UNMATCHED_BUDGET=1MiB"))
		closing := closeASpace.Start(b, a.Token)
		closing.AwaitStep()
		sendToAClosingSpace.Run(a, b.Token)
		closing.Wait()
		require.Zero(t, countUnmatched.Run(b, lab.None{}))
		converse(a, b)
		closeAll(t, a, b)
	}, shm, tcp)
}
