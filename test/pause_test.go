package test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestAStoppedPeerIsNotLost(t *testing.T) {
	onMedia(t, between(checkPauses))
}

func checkPauses(t *testing.T, first, second lab.Host) {
	const timeout = time.Second
	a, b := connected(t, first.With(peerTimeout(timeout)), second.With(peerTimeout(timeout)))
	streams := startDuplex(a, b, mixed)
	streams.advance(mib)
	for _, pause := range []time.Duration{timeout / 2, 2 * timeout} {
		b.Stop()
		time.Sleep(pause)
		b.Resume()
		assert.GreaterOrEqual(t, streams.advance(16*mib), pause)
	}
	streams.finish()
	closeAll(t, a, b)
}

var sendFirst = lab.NewTask("send a first message", func(ctx context.Context, r *lab.Rank, token string) error {
	_, err := r.Peer(token).PostSendSync(fabric.AnyTag, nil).Wait(ctx)
	return err
})

func TestAPeerThatIsStoppedAtFirstContactIsNotLost(t *testing.T) {
	onMedia(t, between(checkFirstContact), shm, tcp)
}

func checkFirstContact(t *testing.T, first, second lab.Host) {
	const timeout = time.Second
	first, second = first.With(peerTimeout(timeout)), second.With(peerTimeout(timeout))
	a, b, doomed := first.Start(), second.Start(), second.Start()
	b.Stop()
	doomed.Stop()
	sending, failing := sendFirst.Start(a, b.Token), sendFirst.Start(a, doomed.Token)
	time.Sleep(2 * timeout)
	assert.Empty(t, a.Logged("peer ended"))
	doomed.Kill()
	assert.ErrorIs(t, failing.Err(), fabric.ErrPeerLost)

	// Now the dialler is the one that is stopped, in mid-handshake.
	a.Stop()
	b.Resume()
	time.Sleep(2 * timeout)
	assert.NotEmpty(t, b.Logged("no handshake within"))
	a.Resume()
	awaitLastTag.Run(b, a.Token)
	sending.Wait()
	closeAll(t, a, b)
}
