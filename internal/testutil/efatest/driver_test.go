//go:build efa

package efatest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// driver is the program in testdata/driver.
var driver string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "efatest-driver-")
	if err == nil {
		defer os.RemoveAll(dir)
		driver = filepath.Join(dir, "driver")
		err = buildDriver()
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func buildDriver() error {
	lib, err := built()
	if err != nil {
		return err
	}
	const command = `$0 -O1 -D_GNU_SOURCE -Wall -o "$1" testdata/driver/*.c "$2"/libefa.so.1 "$2"/libibverbs.so.1 -ldl`
	if out, err := exec.Command("sh", "-c", command, compiler(), driver, lib).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// A driverRun is one run of the driver.
type driverRun struct {
	t      *testing.T
	cmd    *exec.Cmd
	cues   io.WriteCloser
	pauses *bufio.Reader
	log    string
}

// newInstance makes an instance with the two devices that the driver needs.
func newInstance(t *testing.T, options Options) *Instance { return New(t, options).AddInstance(2) }

func startDriver(t *testing.T, on *Instance, name string, env ...string) *driverRun {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	s := &driverRun{t: t, cmd: exec.Command(driver, name), log: log.Name()}
	s.cmd.Env, s.cmd.Stderr, s.cmd.Dir = append(on.Env(), env...), log, t.TempDir()
	s.cues, err = s.cmd.StdinPipe()
	require.NoError(t, err)
	pauses, err := s.cmd.StdoutPipe()
	require.NoError(t, err)
	s.pauses = bufio.NewReader(pauses)
	require.NoError(t, s.cmd.Start())
	t.Cleanup(s.kill)
	return s
}

func (s *driverRun) kill() {
	_ = s.cmd.Process.Kill() // it may have ended
	_ = s.cmd.Wait()
}

func (s *driverRun) output() string {
	text, err := os.ReadFile(s.log)
	require.NoError(s.t, err)
	return string(text)
}

func (s *driverRun) awaitPause() {
	s.t.Helper()
	_, err := s.pauses.ReadByte()
	require.NoError(s.t, err, s.output())
}

// atPause acts while the driver waits.
func (s *driverRun) atPause(act func()) {
	s.t.Helper()
	s.awaitPause()
	act()
	_, err := io.WriteString(s.cues, "\n")
	require.NoError(s.t, err)
}

// end requires success, and returns the driver's output.
func (s *driverRun) end() string {
	s.t.Helper()
	require.NoError(s.t, s.cues.Close())
	err := s.cmd.Wait()
	require.NoError(s.t, err, s.output())
	return s.output()
}
