package fabricnet

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

func FuzzTag(f *testing.F) {
	f.Add(uint64(streamID(3).tag(kindGrant, grantStep)))
	f.Fuzz(func(t *testing.T, tag uint64) {
		id, k, argument := parseTag(fabric.Tag(tag))
		require.Equal(t, fabric.Tag(tag), id.tag(k, argument))
	})
}

// FuzzStream sends any messages to a stream that echoes. It holds no more than its
// window, another stream carries on, and no message is left waiting.
func FuzzStream(f *testing.F) {
	f.Add([]byte{byte(kindData), 0, 2, byte(kindData), 0, 5, byte(kindEnd), 0, 0})
	f.Add([]byte{byte(kindGrant), 4, 0, byte(kindStop), 2, 1})
	zeros := make([]byte, maxAppend+1)
	f.Fuzz(func(t *testing.T, input []byte) {
		fuzztest.LimitAllocation(t, 32<<20)
		r := newRig(t, onShm)
		good, goodEnd := r.pair()
		faulty, victim := r.pair()
		echoed := make(chan struct{})
		go func() {
			defer close(echoed)
			_, _ = io.CopyBuffer(victim, victim, make([]byte, maxAppend))
		}()
		s := fuzztest.Script(input[:min(len(input), 120)])
		for i := 0; len(s) > 0; i++ {
			k, argument := kind(s.Below(16)), fuzztest.Pick(&s, i, i-1, 0, 1, grantStep, maxAppend, argumentMask)
			faulty.post(k, argument, zeros[:fuzztest.Pick(&s, 0, 1, maxData, maxData+1, maxAppend, maxAppend+1)])
		}
		write(t, good, []byte("well"))
		expect(t, goodEnd, []byte("well"))
		r.awaitNoMessages()
		require.NoError(t, victim.SetDeadline(time.Now()))
		<-echoed
		require.LessOrEqual(t, unread(victim), waitingCredit)
		faulty.Close()
		victim.Close()
		r.awaitNoMessages()
	})
}

// FuzzDial sends any request for a stream. Only a sound one makes a stream, and any
// other gets a refusal that can be put in words.
func FuzzDial(f *testing.F) {
	f.Add(uint64(3), []byte("\x02"+service))
	f.Add(uint64(fabric.AnyTag), []byte("\x03"))
	f.Fuzz(func(t *testing.T, tag uint64, request []byte) {
		fuzztest.LimitAllocation(t, 32<<20)
		r := newRig(t, onShm)
		peer, err := r.client.Connect(t.Context(), r.server.Addr())
		require.NoError(t, err)
		s := spacesOf(r.client) // with no session, so that the answer is left to us
		post(s.hellos, peer, 0, nil)
		require.NoError(t, s.opens.Send(t.Context(), peer, fabric.Tag(tag), request))
		answer, err := s.streams.Recv(t.Context(), fabric.Match{Ignore: fabric.AnyTag}, nil)
		require.NoError(t, err)

		id, k, why := parseTag(answer.Tag)
		require.Equal(t, streamID(tag).otherEnd(), id)
		if id.dialed() && string(request) == "\x02"+service {
			require.Equal(t, kindAccepted, k)
			return
		}
		require.Equal(t, kindRefused, k)
		require.Error(t, refusal(why).err())
		require.Zero(t, streamCount(r.server))
	})
}
