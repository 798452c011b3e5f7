package fabric_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

// A letter is a message, with the receive that must get it.
type letter struct {
	space string
	tag   fabric.Tag
	data  []byte

	ignore fabric.Tag
	room   int
}

// scriptLetters returns messages in the order of sending, and in that of their receives.
// With one sender, what each receive gets does not depend on timing.
func scriptLetters(rng *rand.Rand, count int) (sent, received []*letter) {
	for len(sent) < count {
		space, tag, limit := []string{"", "other"}[rng.IntN(2)], fabric.Tag(rng.IntN(4)), []int{17, 17, 100, 600, 5000}[rng.IntN(5)]
		for range 1 + rng.IntN(60) {
			if rng.IntN(20) == 0 {
				tag = fabric.Tag(rng.IntN(4))
			}
			data := make([]byte, rng.IntN(limit))
			for i := range data {
				data[i] = byte(rng.Uint32())
			}
			sent = append(sent, &letter{space: space, tag: tag, data: data})
		}
	}
	for left := slices.Clone(sent); len(left) > 0; {
		wanted, ignore := left[0], fabric.Tag(0)
		if rng.IntN(30) == 0 {
			wanted, ignore = left[rng.IntN(min(len(left), 100))], fabric.Tag(rng.IntN(4))
		}
		i := slices.IndexFunc(left, func(l *letter) bool { return l.space == wanted.space && (l.tag^wanted.tag)&^ignore == 0 })
		l := left[i]
		l.ignore, l.room = ignore, len(l.data)+rng.IntN(3)
		if rng.IntN(50) == 0 {
			l.room /= 2
		}
		received, left = append(received, l), slices.Delete(left, i, i+1)
	}
	return sent, received
}

// Small messages have short cuts of their own: bundles, and receives straight from the ring.
func TestEveryWayOfSendingAndReceivingKeepsOrder(t *testing.T) {
	for _, name := range []string{"shm", "tcp"} {
		for seed := range uint64(10) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			a, b := openPair(t, fabric.Config{Provider: name})
			sent, received := scriptLetters(rand.New(rand.NewPCG(seed, 0)), 3000)
			failed := make(chan error)
			go func() { failed <- a.sendLetters(ctx, rand.New(rand.NewPCG(seed, 1)), sent) }()
			b.receiveLetters(ctx, t, rand.New(rand.NewPCG(seed, 2)), received)
			require.NoError(t, <-failed, "%s, seed %d", name, seed)
			assert.EqualValues(t, len(sent), a.peer.Stats().MessagesSent)
			assert.EqualValues(t, len(sent), b.peer.Stats().MessagesReceived)
			cancel()
		}
	}
}

func (a talker) sendLetters(ctx context.Context, rng *rand.Rand, letters []*letter) (err error) {
	var posted []fabric.Request
	spaces := map[string]fabric.Space{"": a.Space(""), "other": a.Space("other")}
	for i, l := range letters {
		if rng.IntN(10) == 0 {
			err = spaces[l.space].Send(ctx, a.peer, l.tag, l.data)
		} else {
			posted = append(posted, spaces[l.space].PostSend(a.peer, l.tag, l.data))
		}
		for wait := rng.IntN(50) == 0 || i == len(letters)-1; wait && len(posted) > 0 && err == nil; posted = posted[1:] {
			_, err = posted[0].Wait(ctx)
		}
		if rng.IntN(300) == 0 {
			time.Sleep(200 * time.Microsecond) // so that the receiver gets ahead
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a talker) receiveLetters(ctx context.Context, t *testing.T, rng *rand.Rand, letters []*letter) {
	var waits []func()
	spaces := map[string]fabric.Space{"": a.Space(""), "other": a.Space("other")}
	blocking := false
	for i, l := range letters {
		match, buf := fabric.Match{From: a.peer, Tag: l.tag ^ l.ignore, Ignore: l.ignore}, make([]byte, l.room)
		if rng.IntN(8) == 0 {
			match.From = nil
		}
		check := func(status fabric.Status, err error) {
			want := fabric.Status{From: a.peer, Tag: l.tag, Len: min(l.room, len(l.data)), Size: len(l.data)}
			if status != want || !bytes.Equal(buf[:status.Len], l.data[:want.Len]) || (err != nil) != (want.Len < want.Size) {
				t.Fatalf("receive %d got %+v and %v, and not %+v with its bytes", i, status, err, want)
			}
		}
		blocking = blocking != (rng.IntN(30) == 0)
		if blocking {
			check(spaces[l.space].Recv(ctx, match, buf))
		} else {
			request := spaces[l.space].PostRecv(match, buf)
			waits = append(waits, func() { check(request.Wait(ctx)) })
		}
		if rng.IntN(50) == 0 || i == len(letters)-1 {
			for _, wait := range waits {
				wait()
			}
			waits = nil
		}
	}
}

func TestHeldBackPostsLeaveWithNoFurtherCall(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "shm"})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range 20 {
		var posted []fabric.Request
		for i := range 5 {
			posted = append(posted, a.peer.PostSend(0, []byte{byte(i)}))
		}
		for i := range posted {
			got := []byte{0xff}
			_, err := b.peer.Recv(ctx, 0, got)
			require.NoError(t, err)
			require.EqualValues(t, i, got[0])
		}
		for _, request := range posted {
			_, err := request.Wait(ctx)
			require.NoError(t, err)
		}
	}
}

// Requests are recycled, and a failure must not show what an earlier one got.
func TestACancelledReceiveHasNoStatus(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "shm"})
	for range 20 {
		request := b.peer.PostRecv(7, make([]byte, 4))
		require.NoError(t, a.peer.Send(t.Context(), 7, []byte("word")))
		_, err := request.Wait(t.Context())
		require.NoError(t, err)

		request = b.PostRecv(fabric.Match{}, nil)
		request.Cancel()
		status, err := request.Wait(t.Context())
		require.ErrorIs(t, err, context.Canceled)
		require.Zero(t, status)
	}
}
