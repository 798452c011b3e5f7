package shm

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

func sweep(now time.Time, sides ...*recorder) {
	for _, side := range sides {
		side.conn.shrinkIfIdle(now)
	}
}

func residentBytes(t *testing.T, c *conn) int {
	memory := c.segment.bytes
	pages := make([]byte, len(memory)/os.Getpagesize()+1)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), uintptr(unsafe.Pointer(&pages[0])))
	require.Zero(t, errno)
	return bytes.Count(pages, []byte{1}) * os.Getpagesize()
}

// stream passes so many bytes from one connection to the other.
func stream(t *testing.T, from, to *conn, size, total int) {
	body := make([]byte, size)
	for range total / size {
		require.True(t, from.Send(new(provider.Head), body))
		head, _ := to.Take(false)
		require.NotNil(t, head)
	}
}

func TestOnlyABusyPairTakesMemory(t *testing.T) {
	const firstPart = firstArena + loneGap + maxBody + 64<<10 // with the rings
	a, b := connectRecorders(t)
	now := time.Now()
	for range 8 {
		stream(t, a.conn, b.conn, maxInline, busyBytes/2)
		sweep(now, b, a)
	}
	assert.LessOrEqual(t, residentBytes(t, a.conn), 64<<10, "small messages")
	for range 8 {
		stream(t, a.conn, b.conn, maxBody, busyBytes/2)
		sweep(now, b, a)
	}
	assert.LessOrEqual(t, residentBytes(t, a.conn), firstPart, "large ones")

	stream(t, a.conn, b.conn, maxInline, 3*busyBytes)
	sweep(now, b, a)
	assert.Greater(t, residentBytes(t, a.conn), arenaSize, "busy")

	stream(t, a.conn, b.conn, 2*maxInline, 10*maxInline)
	sweep(now.Add(shrinkAfter), b, a)
	assert.LessOrEqual(t, residentBytes(t, a.conn), firstPart, "after a trickle")
	assert.Zero(t, a.port.grown)
}

func TestGrowthHasABudget(t *testing.T) {
	a := openRecorder(t)
	var writers []*conn
	for range maxGrown + 1 {
		b := openRecorder(t)
		a.up = false
		a.dial(t, b.port.Rails()[0].Addr)
		pollUntil(t, func() bool { return a.up }, a, b)
		stream(t, a.conn, b.conn, maxBody, 2*busyBytes)
		writers = append(writers, a.conn)
	}
	assert.True(t, writers[maxGrown-1].out.grown)
	assert.False(t, writers[maxGrown].out.grown)

	writers[0].Close()
	writers[maxGrown].noteSent(busyBytes)
	assert.True(t, writers[maxGrown].out.grown, "a closed connection leaves its place")
}

func TestNoFrameSuffersFromGrowingOrShrinking(t *testing.T) {
	a, b := connectRecorders(t)
	rng, now := rand.New(rand.NewPCG(2, 0)), time.Now()
	var unread [][]byte
	releases := 0
	for turn := range 30_000 {
		switch n := rng.IntN(200); {
		case n < 3:
			now = now.Add(shrinkAfter)
			held := a.conn.growth.holds
			sweep(now, b, a)
			if held && !a.conn.growth.holds && len(unread) > 0 {
				releases++
			}
		case n < 20:
			a.conn.Flush()
		case n < 90+turn/300%2*40 && len(unread) > 0:
			_, body := b.conn.Take(false)
			require.True(t, bytes.Equal(unread[0], body), "turn %d", turn)
			unread = unread[1:]
		default:
			body := bytes.Repeat([]byte{byte(turn) | 1}, rng.IntN(maxBody>>rng.IntN(4)+1))
			if a.conn.Send(new(provider.Head), body) {
				unread = append(unread, body)
				continue
			}
			if len(unread) == 0 {
				b.conn.Take(false)
				require.True(t, a.conn.out.hasRoom(len(body)), "turn %d: an empty ring has no room", turn)
			}
			a.conn.refused = false
		}
	}
	require.Greater(t, releases, 10, "pages were seldom freed with frames unread")
}
