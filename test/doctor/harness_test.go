package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/cli/doctor"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

// weft is the command, which TestMain builds unless it is there already.
var weft string

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == confineVerb {
		panic(confine(os.Args[2], os.Args[3:]))
	}
	if weft == "" {
		var remove func()
		weft, remove = testenv.Build("cmd/weft")
		defer remove()
	}
	m.Run()
}

type report struct {
	Findings []doctor.Finding
	Pairs    []doctor.Pair
	status   int
}

const onlyOK = "^ok: [^\n]*\n$"

// of gives a line for each finding of a check.
func (r report) of(check string) (lines string) {
	for _, f := range r.Findings {
		if f.Check == check {
			lines += fmt.Sprintf("%s: %s => %s\n", f.Severity, f.Text, f.Mend)
		}
	}
	return lines
}

// start runs the doctor under another command, and returns a wait for its report.
func start(t *testing.T, under []string, flags ...string) func() report {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*lab.Patience)
	t.Cleanup(cancel)
	words := slices.Concat(under, []string{weft, "doctor", "--json"}, flags)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), "FI_TCP_IFACE=lo"}, &stdout, &stderr
	require.NoError(t, cmd.Start())
	return func() (r report) {
		t.Helper()
		_ = cmd.Wait() // the status is part of the report
		require.Empty(t, stderr.String())
		require.NoError(t, json.Unmarshal(stdout.Bytes(), &r))
		r.status = cmd.ProcessState.ExitCode()
		return r
	}
}

func under(t *testing.T, command ...string) report {
	t.Helper()
	return start(t, command)()
}

// after runs the doctor in a shell that has run a script.
func after(t *testing.T, script string) report {
	t.Helper()
	return under(t, "sh", "-ec", script+`; exec "$@"`, "sh")
}
