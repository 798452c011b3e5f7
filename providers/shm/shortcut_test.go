package shm

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

func TestRoomIsKeptAndTakeKeepsOrder(t *testing.T) {
	a, b := connectRecorders(t)
	rng := rand.New(rand.NewPCG(1, 0))
	var unread [][]byte
	var wasShort, wasRefused bool
	for turn := range 20_000 {
		if len(unread) > 0 && rng.IntN(100) < 30+turn/500%2*40 {
			head, body := b.conn.Take(rng.IntN(2) == 0)
			require.NotNil(t, head)
			require.True(t, bytes.Equal(unread[0], body), "turn %d", turn)
			unread = unread[1:]
			continue
		}
		size, promised := rng.IntN(2*maxPromised>>rng.IntN(9)), rng.IntN(2) == 0
		if promised {
			room := a.conn.Room(size)
			require.LessOrEqual(t, room, size)
			size, promised, wasShort = room, room > 0, wasShort || room < min(size, maxPromised)
		}
		body, arena, grown := bytes.Repeat([]byte{byte(turn)}, size), a.conn.out.arenaBytes, a.conn.out.grown
		if !a.conn.Send(new(provider.Head), body) {
			require.False(t, promised, "turn %d", turn)
			wasRefused = true
			continue
		}
		require.True(t, !promised || grown || arena == a.conn.out.arenaBytes, "a promised body stays out of the arena")
		unread = append(unread, body)
	}
	require.True(t, wasShort && wasRefused, "the ring never filled")
	for range unread {
		b.conn.Take(false)
	}
	head, _ := b.conn.Take(true)
	require.Nil(t, head)
	require.Zero(t, b.frames)
}

func TestAPromiseIsKeptWhateverTheReaderSays(t *testing.T) {
	w := ringWriter{channel: new(segment).channel(0)}
	w.lines = 1000
	for behind := range uint64(2 * ringLines) {
		w.linesRead.Store(w.lines - behind)
		w.linesFreed = w.lines - ringLines + 1
		room := w.promise(maxPromised)
		require.True(t, room == 0 || w.hasRoom(room), "with the reader %d lines behind", behind)
	}
}
