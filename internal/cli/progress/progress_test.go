package progress

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// newTerminal returns a pseudo-terminal, and a reader of what is written to it.
func newTerminal(t *testing.T) (*os.File, *bufio.Reader) {
	t.Setenv("TERM", "xterm")
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { screen.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { terminal.Close() })
	return terminal, bufio.NewReader(screen)
}

func TestOutputLandsAboveTheLineAndCloseErasesIt(t *testing.T) {
	terminal, screen := newTerminal(t)
	meter := New(terminal)
	meter.Set(1, 4, "step;")
	drawn, err := screen.ReadString(';')
	require.NoError(t, err)
	assert.Regexp(t, `^\r\x1b\[K\[=====               \] 1/4  \d+s  step;$`, drawn)

	fmt.Fprintln(meter.Above(terminal), "result")
	meter.Close()
	fmt.Fprint(terminal, "$")
	rest, err := screen.ReadString('$')
	require.NoError(t, err)
	assert.Regexp(t, `\r\x1b\[Kresult\r\n.*step;\r\x1b\[K\$$`, rest)
}

func TestAPipeGetsOnlyTheOutput(t *testing.T) {
	from, to, err := os.Pipe()
	require.NoError(t, err)
	defer from.Close()
	meter := New(to)
	meter.Set(1, 4, "step")
	meter.tick()
	fmt.Fprintln(meter.Above(to), "result")
	meter.Close()
	require.NoError(t, to.Close())
	all, err := io.ReadAll(from)
	require.NoError(t, err)
	assert.Equal(t, "result\n", string(all))
}

func TestLineFitsAndHoldsOnlyText(t *testing.T) {
	assert.Equal(t, "1m5s  a  [2Jb", line(0, 0, "a\n\x1b[2Jb", 65*time.Second, 80))
	assert.Equal(t, "[====================] 9/", line(9, 4, "more than all", 0, 26))
}
