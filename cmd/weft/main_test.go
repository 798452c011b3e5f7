package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

const timeout = time.Minute

// program is the real command, which TestMain builds.
var program string

func TestMain(m *testing.M) {
	var remove func()
	program, remove = testenv.Build("cmd/weft")
	defer remove()
	m.Run()
}

type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// start runs the command on loopback. As in a shell, words with = before the
// first other word are its environment.
func start(t *testing.T, words ...string) *process {
	t.Helper()
	env := []string{"FI_TCP_IFACE=lo"}
	for len(words) > 0 && strings.Contains(words[0], "=") {
		env, words = append(env, words[0]), words[1:]
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	p := &process{Cmd: exec.CommandContext(ctx, program, words...)}
	p.Env, p.Stdout, p.Stderr, p.WaitDelay = env, &p.stdout, &p.stderr, timeout
	t.Cleanup(func() {
		cancel()
		_ = p.Wait() // the test has usually waited already
	})
	require.NoError(t, p.Start())
	return p
}

// succeeds waits for a quiet success, and returns the standard output.
func (p *process) succeeds(t *testing.T) string {
	t.Helper()
	require.NoError(t, p.Wait(), "%v: %s", p.Args[1:], &p.stderr)
	assert.Empty(t, p.stderr.String())
	return p.stdout.String()
}

// fails waits for an exit with the status, and returns the standard error.
func (p *process) fails(t *testing.T, status int) string {
	t.Helper()
	require.Error(t, p.Wait(), "%v: %s", p.Args[1:], &p.stdout)
	assert.Equal(t, status, p.ProcessState.ExitCode(), "%v: %s", p.Args[1:], &p.stderr)
	return p.stderr.String()
}

func decode[T any](t *testing.T, text string) (report T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &report), text)
	return report
}

// assertBadUsage checks that each command line is refused with its message.
func assertBadUsage(t *testing.T, messages map[string]string) {
	t.Helper()
	for line, want := range messages {
		assert.Contains(t, start(t, strings.Fields(line)...).fails(t, exitUsage), want, line)
	}
}

func TestBadUsage(t *testing.T) {
	assertBadUsage(t, map[string]string{
		"bnech":                         `unknown command "bnech"`,
		"info extra":                    `"extra"`,
		"info -e -l":                    "neither --list",
		"bench fast":                    `no test "fast"`,
		"bench atomic --size 16":        "always 8 bytes",
		"bench lat bw":                  "at most 1",
		"bench --size 8,big":            `--size "big": not a size`,
		"bench --size=":                 "at least one size",
		"bench --size 900T":             "do not fit in memory",
		"bench --iters 0":               "--iters must be at least 1",
		"bench --iters many":            "--iters",
		"bench --window 0":              "--window must be at least 1",
		"bench --window 100000":         "from 1 to 65536",
		"bench --wait 0s":               "--wait",
		"bench --listen a --connect b":  "not both",
		"bench --svg=":                  "the name of a file",
		"doctor --listen a --connect b": "not both",
		"doctor --connect 127.0.0.1:1":  "set WEFT_KEY",
		"doctor host2":                  `"host2"`,
		"help bnech":                    "Did you mean this?\n\tbench",
		"completion":                    "bash, zsh or fish",
		"completion csh":                "bash, zsh or fish",
		"bench --listen=":               "the name of a file",
	})
}

func TestBadEnvironment(t *testing.T) {
	for _, verb := range []string{"info", "bench"} {
		assert.Contains(t, start(t, "WEFT_PEER_TIMEOUT=soon", verb).fails(t, exitFailure), `WEFT_PEER_TIMEOUT="soon"`)
		assert.Contains(t, start(t, "FI_PROVIDER=cxi", verb).fails(t, exitFailure), `"cxi" is not built into this version`)
		assert.Contains(t, start(t, "FI_TCP_IFACE=nosuch0", verb).fails(t, exitFailure), `FI_TCP_IFACE="nosuch0"`)
	}
}
