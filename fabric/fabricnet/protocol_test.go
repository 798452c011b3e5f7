package fabricnet

import (
	"bytes"
	"io"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A frame is a message that a test sends past a stream's own writer.
type frame struct {
	kind           kind
	argument, size int
}

func (f frame) sendFrom(c *Conn) { c.post(f.kind, f.argument, make([]byte, f.size)) }

func TestAFaultyPeerBreaksOnlyItsStream(t *testing.T) {
	var pastTheWindow []frame
	for i := range firstCredit/maxData + 1 {
		pastTheWindow = append(pastTheWindow, frame{kindData, i, maxData})
	}
	r := newRig(t, onShm)
	good, goodEnd := r.pair()
	for name, frames := range map[string][]frame{
		"a gap":                    {{kindData, 1, 1}},
		"an oversized piece":       {{kindData, 0, mib}},
		"too many pieces":          pastTheWindow,
		"a second answer":          {{kindAccepted, 0, 0}},
		"an unknown kind":          {{7, 0, 0}},
		"unknown feedback":         {{15, 0, 0}},
		"credit beyond the window": {{kindGrant, 2 * maxCredit, 0}},
		"feedback with a body":     {{kindStop, 0, mib}},
	} {
		t.Run(name, func(t *testing.T) {
			faulty, victim := r.pair()
			for _, f := range frames {
				f.sendFrom(faulty)
			}
			lab.Await(t, "the stream's end", victim.aborted.Load)
			assert.ErrorIs(t, (<-start(victim.Read, make([]byte, 1))).err, fabric.ErrProtocol)
			assert.ErrorIs(t, writeUntilFailure(victim), fabric.ErrProtocol)
			assert.LessOrEqual(t, unread(victim), firstCredit)
			require.NoError(t, victim.Close())

			write(t, good, []byte(name))
			expect(t, goodEnd, []byte(name))
		})
	}
	r.awaitNoMessages()
}

func TestAPeerThatTakesNoGrantsQueuesLittle(t *testing.T) {
	r := newRig(t, tight("shm"))
	// The client has no session, and so receives nothing.
	peer, err := r.client.Connect(t.Context(), r.server.Addr())
	require.NoError(t, err)
	const id streamID = 1
	s := spacesOf(r.client)
	post(s.hellos, peer, 0, nil)
	post(s.opens, peer, fabric.Tag(id), []byte("\x02test"))
	victim, err := r.listener.Accept()
	require.NoError(t, err)
	for range 2000 { // more than the client will hold, so that no grant can leave
		victim.(*Conn).post(kindStop, 0, nil)
	}

	reading := start(func([]byte) (int, error) {
		_, err := io.Copy(io.Discard, victim)
		return 0, err
	}, nil)
	data := make([]byte, grantStep)
	for i := 0; len(reading) == 0; i++ {
		require.NoError(t, s.streams.Send(t.Context(), peer, id.tag(kindData, i), data))
	}
	assert.ErrorContains(t, (<-reading).err, "does not receive what it asks for")
	r.client.Close() // first, so that the server need not linger
}

func TestAStreamThatBrokeDoesNotEndCleanly(t *testing.T) {
	faulty, victim := newRig(t, onShm).pair()
	frame{kindData, 5, 1}.sendFrom(faulty)
	lab.Await(t, "the stream's end", victim.aborted.Load)
	require.NoError(t, victim.Close())
	assert.ErrorIs(t, (<-start(faulty.Read, make([]byte, 1))).err, syscall.ECONNRESET)
}

func TestARepeatedMessageIsDropped(t *testing.T) {
	a, b := newRig(t, onShm).pair()
	write(t, a, []byte("once"))
	frame{kindData, 0, mib}.sendFrom(a)
	write(t, a, []byte(" only"))
	expect(t, b, []byte("once only"))
}

func TestRandomMessagesCrashNothingAndLeaveNothing(t *testing.T) {
	r := newRig(t, onShm)
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...int) int { return from[random.IntN(len(from))] }
	for range 200 {
		faulty, victim := r.pair()
		go func() { _, _ = io.CopyBuffer(victim, victim, make([]byte, maxAppend)) }()
		for i := range 6 {
			frame{kind(pick(2, 3, 4, random.IntN(16))), pick(i, i, 0, argumentMask), pick(0, 0, 1, maxData+1, maxAppend+1)}.sendFrom(faulty)
		}
		post(faulty.session.streams, faulty.Peer(), fabric.Tag(random.Uint64()), nil)
		defer victim.Close()
	}
	a, b := r.pair()
	write(t, a, []byte("well"))
	expect(t, b, []byte("well"))
	r.awaitNoMessages()
}

func TestFaultyDialsAreRefused(t *testing.T) {
	r := newRig(t, onShm)
	a, b := r.pair()
	s := a.session
	s.forget(a)
	for name, test := range map[string]struct {
		id      streamID
		request []byte
		want    string
	}{
		"empty":           {3, nil, "could not understand"},
		"the wrong side":  {4, []byte("\x02test"), "could not understand"},
		"an id in use":    {b.id, []byte("\x02test"), "could not understand"},
		"a long name":     {5, bytes.Repeat([]byte{version}, mib), "nobody listens"},
		"a later version": {7, []byte("\x03test"), "has version 2 of streams"},
	} {
		t.Run(name, func(t *testing.T) {
			answer := s.streams.PostRecv(match(s.peer, test.id.otherEnd().tag(kindRefused, 0)), nil)
			require.NoError(t, s.opens.Send(t.Context(), s.peer, fabric.Tag(test.id), test.request))
			status, err := answer.Wait(t.Context())
			require.NoError(t, err)
			_, k, why := parseTag(status.Tag)
			require.Equal(t, kindRefused, k)
			assert.ErrorContains(t, refusal(why).err(), test.want)
		})
	}
	assert.Equal(t, 1, streamCount(r.server))
}
