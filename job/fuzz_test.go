package job

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/agreement"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

// FuzzSideInfo checks that another job's address table is refused or can be used.
func FuzzSideInfo(f *testing.F) {
	f.Add([]byte(`{"Version":1,"Group":7,"Tokens":["localhost:1","weft1:"]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		fuzztest.LimitAllocation(t, 1000*len(text))
		in, err := decodeSideInfo(text)
		if err != nil {
			return
		}
		r := newAddressTable(in.Tokens)
		require.Positive(t, r.size())
		requireUsable(t, r)
		text, err = json.Marshal(in)
		require.NoError(t, err)
		again, err := decodeSideInfo(text)
		require.NoError(t, err)
		require.Equal(t, in, again)
	})
}

// FuzzSignature checks that any tag from a member can be put in an error.
func FuzzSignature(f *testing.F) {
	f.Add(uint64(sign(kindReduce, 2, 3, 4)))
	f.Add(uint64(sign(kindAbort, 0, 1, 1)))
	f.Fuzz(func(t *testing.T, tag uint64) {
		s := signature(tag)
		require.Equal(t, s, sign(s.kind(), s.element(), s.root(), s.length()))
		require.Contains(t, s.String(), kindNames[s.kind()])
		require.Error(t, cause(s.length()).err())
	})
}

// FuzzNotice has a group handle any notice. A collective then ends, and fails only
// if the notice was about it.
func FuzzNotice(f *testing.F) {
	f.Add(byte(noticeAbort), byte(1), int32(0), uint64(0), []byte(nil))
	f.Add(byte(noticeAbort), byte(causeTimeout), int32(0), uint64(0), encodeTable(0, []progress{progressSilent}))
	f.Add(byte(noticeLeft), byte(200), int32(1), uint64(noSeq), []byte(nil))
	f.Fuzz(func(t *testing.T, kind, why byte, member int32, seq uint64, body []byte) {
		g := startJob(t, 1)[0]
		g.handleNotice(receivedNotice{notice: notice{Kind: noticeKind(kind), Cause: cause(why), Member: member, About: g.id, Number: seq}, body: body})
		ctx := patient(t)
		if err := g.Barrier(ctx); err != nil {
			require.NoError(t, ctx.Err())
			require.Zero(t, member)
			require.Contains(t, []noticeKind{noticeAbort, noticeLeft}, noticeKind(kind))
		}
	})
}

// FuzzJoinTree checks that a neighbour's message is refused, or is a address table of the
// size that its place in the tree calls for.
func FuzzJoinTree(f *testing.F) {
	f.Add(tokensMark+sampleAddress+"\nweft1:", byte(1))
	f.Add(failureMark+"rank 3 was lost", byte(0))
	f.Add(greetingMark, byte(0))
	f.Fuzz(func(t *testing.T, text string, others byte) {
		fuzztest.LimitAllocation(t, 1000*len(text))
		count := 1 + int(others)
		tokens, err := readTokens(text, 1, count)
		if err != nil {
			require.Equal(t, strings.HasPrefix(text, failureMark), errors.As(err, new(remoteError)))
			return
		}
		r := newAddressTable(strings.Split(tokens, "\n"))
		require.Equal(t, count, r.size())
		requireUsable(t, r)
	})
}

func requireUsable(t *testing.T, r *addressTable) {
	for rank := range r.size() {
		if addr, err := r.addr(rank); err == nil && addr.Token() == r.token(rank) {
			_, found := r.rankOf(addr)
			require.True(t, found)
		}
	}
}

// FuzzAgreementNotices checks that any bodies leave less than a set held for their sender, and
// that any message survives being cut into notices.
func FuzzAgreementNotices(f *testing.F) {
	f.Add(byte(1), []byte(nil), []byte(nil))
	f.Add(byte(3), noise(1, 2*tablePart+1), noise(2, 9))
	f.Fuzz(func(t *testing.T, kind byte, set, junk []byte) {
		partial, setLen := partialSets{}, max(len(set), 1)
		for range 3 {
			partial.add(0, junk, setLen)
			require.Less(t, len(partial[0]), setLen)
		}
		bodies := encodeAgreement(agreement.Message{Kind: agreement.Kind(kind), Set: set})
		for i, body := range bodies {
			require.LessOrEqual(t, len(body), tableHead+tablePart)
			m, whole := partial.add(1, body, setLen)
			require.Equal(t, i == len(bodies)-1, whole)
			if whole {
				require.Equal(t, agreement.Kind(kind), m.Kind)
				require.Equal(t, string(set), string(m.Set))
			}
		}
	})
}
