package fabricnet

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Write that times out withdraws its message and sends a copy. That may queue
// behind other streams' messages, which get through only if they are drained.
func TestDrainingGoesOnAfterAMessageIsWithdrawn(t *testing.T) {
	r := newRig(t, tight("tcp"))
	other, otherEnd := r.pair()
	data := noise(maxMessage)
	a, b := withdrawInMidDrain(r, data)

	write(t, other, data[:window]) // which, with no budget, needs the drain goroutine
	expect(t, otherEnd, data[:window])
	a.post(kindData, 1, data)
	expect(t, b, data)
}

// withdrawInMidDrain returns a stream whose drain goroutine has lost the message that it was fetching.
func withdrawInMidDrain(r rig, data []byte) (a, b *Conn) {
	for giveUp := never(); time.Now().Before(giveUp); {
		a, b = r.pair()
		b.reader.lock(r.t.Context())
		b.reader.next, b.reader.window.credit = 1, len(data)
		sending := a.session.streams.PostSend(a.Peer(), b.id.tag(kindData, 1), data)
		_, err := b.session.streams.Probe(r.t.Context(), b.reader.match)
		require.NoError(r.t, err)
		before := b.Peer().Stats().BytesReceived
		b.reader.unlock()
		for messageWaits(b) {
			runtime.Gosched()
		}
		sending.Cancel()
		_, err = sending.Wait(r.t.Context())

		require.NoError(r.t, a.Peer().Send(r.t.Context(), 1, nil)) // it follows the withdrawal
		_, _ = b.Peer().Recv(r.t.Context(), 1, nil)
		if errors.Is(err, context.Canceled) && b.Peer().Stats().BytesReceived-before < uint64(len(data)) {
			return a, b
		}
		require.NoError(r.t, errors.Join(a.Close(), b.Close()))
	}
	r.t.Fatal("every transfer ended before it could be withdrawn")
	return nil, nil
}

func messageWaits(c *Conn) bool {
	_, waiting := c.session.streams.Peek(c.reader.match)
	return waiting
}
