package test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/lab"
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
