package shm

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/sock"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

// A checker is a Sink that compares frames with those that were sent.
type checker struct {
	*recorder
	t         *testing.T
	expected  [][]byte
	scribbled bool
}

func (c *checker) Frame(head *provider.Head, body []byte) {
	require.LessOrEqual(c.t, len(body), int(maxForm))
	if !c.scribbled {
		require.NotEmpty(c.t, c.expected, "a frame that was never sent")
		require.True(c.t, *head == headFor(body) && bytes.Equal(c.expected[0], body), "a frame has changed")
		c.expected = c.expected[1:]
	}
}

func headFor(body []byte) provider.Head {
	return provider.Head{byte(len(body)), 27: byte(len(body) >> 8)}
}

// FuzzRing sends and receives in any order. Frames arrive intact until the shared
// memory is scribbled on, and after that the only failure is ErrCorrupt.
func FuzzRing(f *testing.F) {
	f.Add([]byte{0, 1, 0, 1, 5, 0, 2, 3, 9, 0, 4, 5, 1, 6, 4})
	f.Add([]byte{0, 3, 2, 7, 0, 0, 0, 1, 0, 0x80, 5, 0, 6, 7, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 0, 255, 255})
	bodies := bytes.Repeat([]byte{1, 0, 0, 1 << (markShift - 24), 1, 0, 0, 2 << (markShift - 24)}, maxBody/8+2) // they look like words
	f.Fuzz(func(t *testing.T, input []byte) {
		fuzztest.LimitAllocation(t, 4<<20)
		a, b := connectRecorders(t)
		sink := &checker{recorder: b, t: t}
		b.conn.sink = sink
		s := fuzztest.Script(input[:min(len(input), 1000)])
		for now := time.Now(); len(s) > 0; {
			switch s.Below(8) {
			case 0, 1, 2:
				size := fuzztest.Pick(&s, 2, maxShort, maxShort+lineSize, 300, maxInline, maxPromised, 20_000, maxBody-2) + s.Below(5) - 2
				for i := range 1 + s.Below(64) {
					body := bodies[i%16:][:size]
					if head := headFor(body); a.conn.Send(&head, body) {
						sink.expected = append(sink.expected, body)
					}
				}
			case 3:
				if body := bodies[:a.conn.Room(s.Below(2*maxPromised))]; len(body) > 0 {
					head := headFor(body)
					require.True(t, a.conn.Send(&head, body) || sink.scribbled, "the room was promised")
					sink.expected = append(sink.expected, body)
				}
			case 4:
				b.conn.drain()
			case 5:
				if head, body := b.conn.Take(s.Below(2) == 0); head != nil {
					sink.Frame(head, body)
				}
			case 6:
				a.conn.Flush()
				a.port.Poll(true)
				b.port.Poll(true)
				if s.Below(2) == 0 {
					now = now.Add(shrinkAfter)
					sweep(now, b, a)
				}
			case 7:
				sink.scribbled = true
				scribble(&s, b.conn)
			}
		}
		b.conn.drain()
		require.True(t, sink.scribbled || len(sink.expected) == 0, "frames were lost")
		for _, err := range []error{a.down, b.down} {
			if err != nil {
				require.ErrorIs(t, err, provider.ErrCorrupt)
				require.True(t, sink.scribbled, "a sound ring was refused")
			}
		}
	})
}

func scribble(s *fuzztest.Script, c *conn) {
	var value [8]byte
	copy(value[:], s.Bytes(1+s.Below(8)))
	n, line := binary.LittleEndian.Uint64(value[:]), c.in.lines+uint64(s.Below(4))
	switch s.Below(7) {
	case 6:
		gapAt(c.in.ring, line).Store(uint32(n))
	case 0:
		wordAt(c.in.ring, line).Store(uint32(n))
	case 1:
		wordAt(c.in.ring, line).Store(markFor(line)<<markShift | uint32(n)%uint32(maxForm+2))
	case 2:
		c.in.linesRead.Store(n)
	case 3:
		c.in.arenaRead.Store(n)
	case 4:
		copy(c.port.doorbell.bytes[s.Below(len(c.port.doorbell.bytes)):], value[:])
	case 5:
		copy(c.segment.bytes[s.Below(4096):], value[:]) // the controls
	}
}

// FuzzSharedCopy changes a shared copy while it runs. Nothing outside the exposed buffer
// is given away, nothing outside the read's is written, and closing ends the read.
// The destination is left alone: it is the receiver's own memory, to harm as it likes.
func FuzzSharedCopy(f *testing.F) {
	f.Add([]byte{0, 1, 0})
	f.Add([]byte{2, 0, 3, 1, 4, 5, 1, 5, 2, 1, 3, 1, 0})
	const size, shown, hidden = 3*maxChunk + 100, 1, 2
	source, guarded := bytes.Repeat([]byte{hidden}, 3*size), make([]byte, 3*size)
	src, dst := source[size:2*size], guarded[size:2*size]
	copy(src, bytes.Repeat([]byte{shown}, size))
	f.Fuzz(func(t *testing.T, input []byte) {
		fuzztest.LimitAllocation(t, 1<<20)
		a, b := connectRecorders(t)
		clear(guarded)
		key, _ := a.conn.Expose(src) // if the kernel allows no direct copies, the read just fails
		b.conn.Read(dst, key, 1)
		b.conn.pull()
		j, scribbled := &b.conn.in.copies[0], false
		for s := fuzztest.Script(input[:min(len(input), 200)]); len(s) > 0; {
			near := func(n uint64) uint64 {
				return fuzztest.Pick(&s, n+1, n-1, n+size, n-size, n/2, 2*n, 0, 1, 1<<44, 1<<63, math.MaxUint64)
			}
			step := s.Below(8)
			scribbled = scribbled || step > 2
			switch step {
			case 0:
				b.port.Poll(true)
			case 1:
				a.conn.push()
			case 2:
				b.conn.Recall(uint64(s.Below(8)))
			case 3, 4:
				j.state.Store(j.state.Load() ^ 1<<s.Below(64))
			case 5, 6:
				field := fuzztest.Pick(&s, &j.key, &j.src, &j.size, &j.chunk)
				field.Store(near(field.Load()))
			case 7:
				b.conn.in.epoch.Add(1)
			}
		}
		if !scribbled {
			pollUntil(t, func() bool { return b.reads > 0 }, a, b)
			require.True(t, b.readErr != nil || bytes.Equal(src, dst), "the copy is wrong")
		}
		a.conn.Close()
		b.conn.Close()
		pollUntil(t, func() bool { return b.reads > 0 }, a, b)
		require.Equal(t, 1, b.reads)
		require.Equal(t, -1, bytes.IndexByte(guarded, hidden), "memory that was not exposed was copied")
		require.Equal(t, bytes.Count(dst, []byte{shown}), bytes.Count(guarded, []byte{shown}), "a write went astray")
	})
}

// FuzzHello sends any first message with any of the right descriptors. Only a
// true hello links the connection, and every other ends it.
func FuzzHello(f *testing.F) {
	sound := []byte(magic + "\x01\x00\x07\x00")
	f.Add(sound, []byte{0, 1})
	f.Add(sound, []byte{1, 0, 0})
	f.Add(sound, []byte{0})
	f.Add([]byte(magic+"\x01\x00\x00\x10"), []byte{0, 1}) // a bit past the doorbell's last
	f.Fuzz(func(t *testing.T, hello, which []byte) {
		if len(hello) == 0 || len(hello) > 1000 || len(which) > 8 {
			return
		}
		a, b := openRecorder(t), openRecorder(t)
		m, segmentFD, err := create[segment]("weft-test")
		require.NoError(t, err)
		defer m.detach()
		defer sock.Close(segmentFD)
		var fds []int
		for s := fuzztest.Script(which); len(s) > 0; {
			fds = append(fds, fuzztest.Pick(&s, a.port.doorbellFD, segmentFD))
		}
		fd, err := a.port.names.connect(b.port.Rails()[0].Addr)
		require.NoError(t, err)
		defer sock.Close(fd)
		require.NoError(t, unix.Sendmsg(fd, hello, unix.UnixRights(fds...), nil, 0))
		pollUntil(t, func() bool { return b.down != nil || b.conn != nil && b.conn.established }, b)
		if b.conn.established {
			require.Equal(t, sound[:helloSize-2], hello[:len(hello)-2])
			require.Equal(t, []int{a.port.doorbellFD, segmentFD}, fds)
			b.conn.out.inactive.Store(1)
			b.conn.ringDoorbell()
		}
		b.conn.Close()
	})
}
