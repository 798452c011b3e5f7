package fabricnet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/providers/tcp"
)

// tight leaves each peer only its floor of unmatched messages, so that sends wait.
func tight(provider string) fabric.Config {
	return fabric.Config{Provider: provider, UnmatchedBudget: 1}
}

func TestBothEndsMayWriteAWindowBeforeEitherReads(t *testing.T) {
	data := noise(window)
	onEachMedium(t, func(t *testing.T, r rig) {
		a, b := r.pair()
		for _, size := range []int{window, 100 * kib, 50, window} {
			for _, c := range []*Conn{a, b} {
				for piece := range slices.Chunk(data, size) {
					write(t, c, piece)
				}
			}
			expect(t, a, data)
			expect(t, b, data)

			// The promise holds however much credit the reader is still to return.
			write(t, a, data[:grantStep-1])
			expect(t, b, data[:grantStep-1])
		}
	})
}

func TestAnUnreadStreamHoldsABoundedAmount(t *testing.T) {
	onEachMedium(t, func(t *testing.T, r rig) {
		a, b := r.pair()
		data := noise(2 * mib)
		writing := start(a.Write, data)
		lab.Await(t, "a full window", func() bool { return unread(b) == firstCredit })
		stillBlocked(t, writing)
		require.NoError(t, a.SetWriteDeadline(time.Now()))
		written := <-writing
		assertTimeout(t, written.err)
		assert.Equal(t, firstCredit, written.n)
	})
}

func unread(c *Conn) int {
	c.reader.lock(context.Background())
	defer c.reader.unlock()
	return c.reader.unread.len
}

func TestStalledStreamsStarveNoOtherStreamAndNoMessage(t *testing.T) {
	const stalled, full = 1500, 8 // either lot is several times the budget
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			r := newRig(t, tight(provider))
			data := noise(window)
			size := func(i int) int {
				if i < full {
					return window
				}
				return 1000
			}
			var ends []*Conn
			for i := range stalled {
				a, b := r.pair()
				write(t, a, data[:size(i)])
				write(t, b, data[:size(i)])
				ends = append(ends, a, b)
			}
			r.awaitNoMessages()

			a, b := r.pair()
			large := noise(2 * mib)
			start(a.Write, large)
			expect(t, b, large)
			require.NoError(t, a.Peer().Send(t.Context(), 1, []byte("needs no receive")))

			for i, c := range ends {
				expect(t, c, data[:size(i/2)])
				require.NoError(t, c.Close())
			}
		})
	}
}

func TestThousandsOfStreamsAtOnce(t *testing.T) {
	const streams = 2000
	r := newRig(t, onShm)
	go echoAll(r.listener)
	var allOpen, all sync.WaitGroup
	allOpen.Add(streams)
	for i := range streams {
		all.Go(func() {
			c, err := r.dial()
			allOpen.Done()
			if !assert.NoError(t, err) {
				return
			}
			defer c.Close()
			allOpen.Wait()
			fmt.Fprint(c, "stream ", i)
			assert.NoError(t, c.(*Conn).CloseWrite())
			got, err := io.ReadAll(c)
			assert.NoError(t, err)
			assert.Equal(t, fmt.Sprint("stream ", i), string(got))
		})
	}
	all.Wait()
	lab.Await(t, "no streams", func() bool { return streamCount(r.client)+streamCount(r.server) == 0 })
	r.awaitNoMessages()
}

func TestALargeWriteGoesStraightToAWaitingReader(t *testing.T) {
	a, b := newRig(t, onShm).pair()
	data, got := noise(mib), make([]byte, mib)
	reading := start(b.Read, got)
	awaitCredit(t, a, waitingCredit)
	write(t, a, data)
	require.Equal(t, outcome{n: mib}, <-reading, "one Read takes it all, which is more than the first window")
	assert.True(t, bytes.Equal(data, got))
}

func awaitCredit(t *testing.T, c *Conn, want int) {
	lab.Await(t, "credit", func() bool {
		return int(c.writer.credit.Load()) == want
	})
}

// Only the writer's frames get through, so nothing can be asked of the reader.
func TestAWriteToAWaitingReaderNeedsNoAnswer(t *testing.T) {
	for _, size := range []int{1, 100 * kib, 500 * kib} {
		faulty := fabrictest.NewFaulty(tcp.Provider{Interface: "lo"})
		a, b := newRig(t, fabric.Config{Providers: []provider.Provider{faulty}}).pair()
		data, got := noise(size), make([]byte, size)
		reading := start(func(p []byte) (int, error) { return io.ReadFull(b, p) }, got)
		awaitCredit(t, a, waitingCredit)
		device := a.Peer().Paths()[0].Device
		faulty.Inject(fabrictest.SilenceBackward, device)
		writing := start(a.Write, data)
		require.NoError(t, (<-reading).err)
		assert.True(t, bytes.Equal(data, got))
		assert.Equal(t, 1, faulty.Fired())
		faulty.Mend(device)
		require.NoError(t, (<-writing).err)
	}
}

func TestSmallWritesJoinIntoLargeMessagesOnceTheWriterIsAhead(t *testing.T) {
	a, b := newRig(t, fabric.Config{Provider: "tcp"}).pair()
	const writes, size = 1024, 16 * kib
	data := noise(writes * size)
	writing := start(func(p []byte) (int, error) {
		for piece := range slices.Chunk(p, size) {
			if _, err := a.Write(piece); err != nil {
				return 0, err
			}
		}
		return 0, a.Close()
	}, data)
	lab.Await(t, "a full window", func() bool { return unread(b) == firstCredit })
	expect(t, b, data)
	expectEOF(t, b)
	require.NoError(t, (<-writing).err)
	assert.Less(t, a.writer.next, writes, "messages")
	require.NoError(t, b.Close())
	assert.Zero(t, b.session.mux.growth.Load())
}

// With no budget to stage it, and a reader that does not come for it, the deadline finds the
// message in the middle of a send.
func TestAWriteThatTimesOutInMidSendDeliversWhatItCounted(t *testing.T) {
	a, b := newRig(t, tight("shm")).pair()
	data := noise(2 * mib)
	buf := bytes.Clone(data)
	b.reader.lock(t.Context())
	writing := start(a.Write, buf)
	_, err := b.session.streams.Probe(t.Context(), b.reader.match)
	require.NoError(t, err)

	require.NoError(t, a.SetWriteDeadline(time.Now()))
	written := <-writing
	assertTimeout(t, written.err)
	require.Equal(t, firstCredit, written.n)
	clear(buf)
	require.NoError(t, a.Close())

	b.reader.unlock()
	got, err := io.ReadAll(b)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(data[:firstCredit], got))
}

// A cancelled fetch starts again from nothing. Counting the bytes shows that, even
// on a machine where some Read would get through in the end.
func TestReadsWithShortDeadlinesGetThroughALargeWrite(t *testing.T) {
	a, b := newRig(t, fabric.Config{Provider: "tcp"}).pair()
	data, buf := noise(4*maxMessage), make([]byte, maxMessage)
	start(a.Write, data)
	timeouts := 0
	for rest, giveUp := data, never(); len(rest) > 0; {
		require.True(t, time.Now().Before(giveUp))
		require.NoError(t, b.SetReadDeadline(time.Now().Add(100*time.Microsecond)))
		n, err := b.Read(buf)
		if err != nil {
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			timeouts++
		}
		require.True(t, bytes.Equal(buf[:n], rest[:n]))
		rest = rest[n:]
	}
	assert.Positive(t, timeouts)
	assert.Less(t, int(b.Peer().Paths()[0].BytesReceived), 2*len(data)+mib, "each part is fetched twice at most")
}

// Deadlines strike at every stage of every kind of transfer. Each side goes by its
// counts alone, and spoils its buffer as soon as it has it back.
func TestCountsStayTrueUnderRandomDeadlines(t *testing.T) {
	data := noise(24 * mib)
	if testing.Short() {
		data = data[:8*mib]
	}
	sizes := []int{1, 1000, maxData, maxData + 1, maxAppend, minLent, mib, maxMessage + 1}
	for name, config := range map[string]fabric.Config{
		"shm": onShm, "tcp": {Provider: "tcp"}, "tight shm": tight("shm"), "tight tcp": tight("tcp"),
		"shm without direct copies": {Provider: "shm", ShmDisableCMA: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, config)
			a, b := r.pair()
			// move calls Read or Write until all of data has passed, and counts the timeouts.
			move := func(c *Conn, seed uint64, call func(buf, rest []byte) (int, error)) (timeouts int) {
				random, buf := rand.New(rand.NewPCG(seed, 0)), make([]byte, slices.Max(sizes))
				for rest, giveUp := data, never(); len(rest) > 0 && assert.True(t, time.Now().Before(giveUp)); {
					assert.NoError(t, c.SetDeadline(time.Now().Add(time.Microsecond<<random.IntN(12))))
					n, err := call(buf[:min(len(rest), sizes[random.IntN(len(sizes))])], rest)
					clear(buf[:n])
					rest = rest[n:]
					if errors.Is(err, os.ErrDeadlineExceeded) {
						timeouts++
					} else if !assert.NoError(t, err) {
						break
					}
				}
				assert.NoError(t, c.SetDeadline(never()))
				return timeouts
			}
			var writing sync.WaitGroup
			writing.Go(func() {
				defer a.Close()
				assert.Positive(t, move(a, 1, func(buf, rest []byte) (int, error) {
					copy(buf, rest)
					return a.Write(buf)
				}))
			})
			assert.Positive(t, move(b, 2, func(buf, rest []byte) (int, error) {
				n, err := b.Read(buf)
				if !bytes.Equal(buf[:n], rest[:n]) {
					err = fmt.Errorf("wrong bytes at %d", len(data)-len(rest))
				}
				return n, err
			}))
			writing.Wait()
			expectEOF(t, b)
			r.awaitNoMessages()
		})
	}
}
