package fabrictest

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/childconn"
)

// BetweenProcesses makes [Run] start the far process of [Between] by itself.
//
// That is the test binary again, with this process's environment, running only the
// present test. There, Run serves and does not return. So a test or subtest may have
// only one Run, what comes before it happens in both processes, and anything that they
// must agree on, such as a temporary directory, goes in the environment.
func BetweenProcesses() Option { return func(s *suite) { s.wantsChild = true } }

// childVariable is set in a test binary that is a far process.
const childVariable = "FABRICTEST_FAR"

func serveParent(t *testing.T, p provider.Provider) {
	conn, err := childconn.ToParent()
	if err == nil {
		err = Serve(p, conn)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.SkipNow()
}

// startChild starts the far process, which the test waits for as it ends.
func (s *suite) startChild(t *testing.T) {
	t.Helper()
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatalf("find the test binary: %v", err)
	}
	var output bytes.Buffer
	cmd := exec.Command(self, "-test.run="+strings.Join(levels, "/"))
	cmd.Env = append(os.Environ(), childVariable+"=1")
	cmd.Stdout, cmd.Stderr = &output, &output
	child, err := childconn.Start(cmd)
	if err != nil {
		t.Fatalf("start the far process: %v", err)
	}
	s.conn = child.Conn
	t.Cleanup(func() {
		cutShort := !errors.Is(s.control.err(), errGoodbye)
		if err := child.Wait(s.silenceLimit()); err != nil || cutShort {
			t.Errorf("the far process ended with %v, and wrote:\n%s", cmd.ProcessState, &output)
		}
	})
}
