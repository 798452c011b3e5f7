package tcp

import (
	"encoding/binary"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/sock"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

// An echo is a Sink that encodes again each frame that it is given.
type echo struct {
	provider.Sink // the methods that reading never calls
	stream, lent  []byte
	down          error
}

func appendFrame(b []byte, word uint32, head *provider.Head, body []byte) []byte {
	return append(append(binary.LittleEndian.AppendUint32(b, word), head[:]...), body...)
}

func (e *echo) Frame(head *provider.Head, body []byte) {
	e.stream = appendFrame(e.stream, uint32(len(body)), head, body)
}

func (e *echo) Landing(_ *provider.Head, size, offset int) []byte { return e.lent[offset:size] }

func (e *echo) Landed(head *provider.Head, size int) {
	e.stream = appendFrame(e.stream, uint32(size)|lentBit, head, e.lent[:size])
}

func (e *echo) Down(err error) { e.down = err }

// wholeFrames returns the sound frames that a stream starts with, and whether a corrupt one follows.
func wholeFrames(stream []byte) (whole []byte, corrupt bool) {
	end := 0
	for len(stream)-end >= prefixSize {
		word := binary.LittleEndian.Uint32(stream[end:])
		corrupt = word > maxBody && (word < lentBit || word > lentBit+maxLent)
		next := end + prefixSize + int(word&^lentBit)
		if corrupt || next > len(stream) {
			break
		}
		end = next
	}
	return stream[:end], corrupt
}

// FuzzReader checks that the frames in a stream do not depend on how reads cut it.
func FuzzReader(f *testing.F) {
	head := &provider.Head{1, 27: 2}
	sound := slices.Concat(appendFrame(nil, 3, head, []byte("abc")), appendFrame(nil, 0, head, nil),
		appendFrame(nil, lentBit|600, head, make([]byte, 600)), appendFrame(nil, lentBit, head, nil))
	f.Add(sound, []byte{})
	f.Add(sound, []byte{0, 30, 1, 40, 200})
	f.Add(appendFrame(sound, maxBody+1, head, nil), []byte{7})
	input, lent := make([]byte, 4096), make([]byte, maxLent)
	f.Fuzz(func(t *testing.T, stream, cuts []byte) {
		stream = stream[:min(len(stream), 2*maxBody)]
		fuzztest.LimitAllocation(t, 2*maxBody+16*len(stream))
		poller, err := sock.NewPoller(slog.New(slog.DiscardHandler), func() {})
		require.NoError(t, err)
		defer poller.Close()
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		require.NoError(t, err)
		defer sock.Close(fds[1])
		sink := &echo{lent: lent}
		c := &conn{port: &port{poller: poller, input: input}, fd: fds[0], sink: sink}
		require.NoError(t, c.port.add(c, unix.EPOLLIN))
		defer c.Close()

		for rest, cuts := fuzztest.Script(stream), fuzztest.Script(cuts); len(rest) > 0 && !c.down; {
			size := 2 * len(input)
			if len(cuts) > 0 {
				size = 1 + int(cuts.Byte())
			}
			_, err := unix.Write(fds[1], rest.Bytes(size))
			require.NoError(t, err)
			for more := true; more; {
				more = c.read()
			}
		}
		whole, corrupt := wholeFrames(stream)
		require.Equal(t, string(whole), string(sink.stream))
		if corrupt {
			require.ErrorIs(t, sink.down, provider.ErrCorrupt)
		} else {
			require.NoError(t, sink.down)
			require.NoError(t, unix.Shutdown(fds[1], unix.SHUT_WR))
			c.read()
			require.ErrorIs(t, sink.down, provider.ErrGone, "an orderly end means an exit")
		}
	})
}
