package ranks

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxLine is the longest line that is kept whole.
const maxLine = 1 << 20

// An output merges what the ranks print, by whole lines.
type output struct {
	tag    bool
	exact  bool // there is one rank and no tag, so nothing need be added or held back
	pipes  []*os.File
	relays sync.WaitGroup

	mu  sync.Mutex // guards err, and is held for each write
	err error
}

func newOutput(spec Spec) *output { return &output{tag: spec.Tag, exact: spec.Count == 1 && !spec.Tag} }

// relay returns a file for a rank to write to, which the caller must close.
func (o *output) relay(rank int, to io.Writer) (*os.File, error) {
	if to == nil {
		return os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	}
	from, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	lines := &lineWriter{output: o, to: to}
	if o.tag {
		lines.prefix = fmt.Appendf(nil, "[%d] ", rank)
	}
	o.pipes = append(o.pipes, from)
	o.relays.Go(func() {
		defer from.Close()
		// The wrapper hides File.WriteTo, which would take 32 KiB for every pipe.
		_, err := io.CopyBuffer(lines, struct{ io.Reader }{from}, make([]byte, 4<<10))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			drain(lines, from)
		}
		lines.endLine()
	})
	return theirs, nil
}

// finish writes what the ranks left in their pipes. It does not wait for the pipes
// to close, since a daemon that left the group may hold one for ever.
func (o *output) finish() error {
	for _, pipe := range o.pipes {
		_ = pipe.SetReadDeadline(time.Now()) // most are closed already
	}
	o.relays.Wait()
	return o.err
}

// drain copies what a pipe holds now.
func drain(to io.Writer, pipe *os.File) {
	if pipe.SetReadDeadline(time.Time{}) == nil {
		held, _ := unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ)
		_, _ = io.CopyN(to, pipe, int64(held)) // the writer keeps its own error
	}
}

func (o *output) write(to io.Writer, text []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, err := to.Write(text)
	if err != nil && o.err == nil {
		o.err = fmt.Errorf("write the ranks' output: %w", err)
	}
	return err
}

// A lineWriter passes on one rank's stream. Once it fails, the rank's pipe is
// closed, as it would be in a shell.
type lineWriter struct {
	output  *output
	to      io.Writer
	prefix  []byte
	partial []byte // a line that has not ended
}

func (w *lineWriter) Write(text []byte) (int, error) {
	if w.output.exact {
		return len(text), w.output.write(w.to, text)
	}
	var whole []byte
	for line := range bytes.Lines(text) {
		w.partial = append(w.partial, line...)
		if len(w.partial) > maxLine && !bytes.HasSuffix(line, newline) {
			w.partial = append(w.partial, newline...)
		}
		if bytes.HasSuffix(w.partial, newline) {
			whole = append(append(whole, w.prefix...), w.partial...)
			w.partial = w.partial[:0]
		}
	}
	if len(whole) == 0 {
		return len(text), nil
	}
	return len(text), w.output.write(w.to, whole)
}

var newline = []byte("\n")

// endLine ends a last line, so that another rank's output does not continue it.
func (w *lineWriter) endLine() {
	if len(w.partial) > 0 {
		_ = w.output.write(w.to, slices.Concat(w.prefix, w.partial, newline)) // finish reports it
	}
}
