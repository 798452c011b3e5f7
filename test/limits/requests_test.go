//go:build lab

package limits

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	maxRequests = 1 << 20
	maxRegions  = 1 << 20

	// If refusals cost memory for long, this many would pass the cap.
	excess = 1 << 20

	unusedTag = 1 << 50
)

// overpost fills the limit, checks that what follows is refused at once, and that
// ending one request makes room for just one.
func overpost(ctx context.Context, post func() fabric.Request, words ...string) error {
	first, last := post(), fabric.Request{}
	for range maxRequests - 1 {
		last = post()
	}
	for range excess {
		post()
	}
	first.Cancel()
	admitted, refused := post(), post()
	if last.Done() || admitted.Done() || !refused.Done() {
		return errors.New("the limit is not where it is said to be")
	}
	_, err := refused.Wait(ctx)
	return isRefusal(err, words...)
}

func TestPostedReceives(t *testing.T) {
	p := startCapped(t, 1024*mib)
	overpostReceives.Run(p, lab.None{})
	require.NoError(t, p.Close())
}

var overpostReceives = lab.NewTask("post too many receives", func(ctx context.Context, r *lab.Rank, _ lab.None) error {
	return overpost(ctx, func() fabric.Request {
		return r.Endpoint().PostRecv(fabric.Match{Tag: unusedTag}, nil)
	}, "1048576 receives", "wait for some")
})

func TestPendingSendsAndAccesses(t *testing.T) {
	p, deaf, other := startCapped(t, 1024*mib), startCapped(t, 64*mib, "WEFT_UNMATCHED_BUDGET=1M"), startCapped(t, 64*mib)
	require.NoError(t, p.Connect(deaf))
	overpostSends.Run(p, deaf.Token)
	exchange(p, other)
}

var overpostSends = lab.NewTask("post too many sends", func(ctx context.Context, r *lab.Rank, to string) error {
	peer, words := r.Peer(to), []string{"1048576 operations", "wait for some"}
	err := overpost(ctx, func() fabric.Request { return peer.PostSendSync(unusedTag, nil) }, words...)
	_, errAtomic := peer.FetchAdd(ctx, fabric.Key{}, 0, 1)
	return errors.Join(err, isRefusal(errAtomic, words...), isRefusal(peer.Write(ctx, fabric.Key{}, 0, nil), words...))
})

func TestRegions(t *testing.T) {
	p := startCapped(t, 384*mib)
	overregister.Run(p, lab.None{})
	require.NoError(t, p.Close())
}

var overregister = lab.NewTask("register too much", func(_ context.Context, r *lab.Rank, _ lab.None) (err error) {
	endpoint, buf := r.Endpoint(), make([]byte, 8)
	var last *fabric.Region
	for range maxRegions {
		last, err = endpoint.Register(buf, fabric.RemoteRead)
		if err != nil {
			return err
		}
	}
	for range excess {
		_, err = endpoint.Register(buf, fabric.RemoteRead)
	}
	if err := errors.Join(isRefusal(err, "1048576 regions", "close some"), last.Close()); err != nil {
		return err
	}
	_, err = endpoint.Register(buf, fabric.RemoteRead)
	return err
})

func TestSegments(t *testing.T) {
	p := startCapped(t, 128*mib)
	oversegment.Run(p, p.Token)
}

var oversegment = lab.NewTask("read too many segments", func(ctx context.Context, r *lab.Rank, self string) error {
	region, err := r.Endpoint().Register([]byte{1}, fabric.RemoteRead)
	if err != nil {
		return err
	}
	segments := make([]fabric.Segment, fabric.MaxSegments+1)
	for i := range segments {
		segments[i].Buf = make([]byte, 1)
	}
	_, tooMany := r.Peer(self).PostRead(region.Key(), segments...).Wait(ctx)
	_, err = r.Peer(self).PostRead(region.Key(), segments[1:]...).Wait(ctx)
	return errors.Join(isRefusal(tooMany, "1048577 segments", "split it"), err)
})
