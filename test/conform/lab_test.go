//go:build lab

package conform

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/lab"
)

// hosts are a and b of scripts/lab, with the command to run on them.
type hosts struct {
	t            *testing.T
	script, weft string
	env          []string
}

// newHosts lays a rail of each kind.
func newHosts(t *testing.T, kinds ...lab.Kind) hosts {
	h := hosts{t: t, script: lab.Script(t, "lab"), weft: filepath.Join(t.TempDir(), "weft")}
	h.env = []string{"PATH=" + os.Getenv("PATH"), fmt.Sprint("LAB=conform-", os.Getpid()), "FI_PROVIDER=shm,tcp", "WEFT_KEY=a secret of this test"}
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", h.weft, "../../cmd/weft").CombinedOutput()
	require.NoError(t, err, "%s", output)
	h.lab("up")
	t.Cleanup(func() { h.lab("destroy") })
	for rail, kind := range kinds {
		h.lab("add", strconv.Itoa(rail), "max", string(kind))
	}
	return h
}

func (h hosts) lab(args ...string) string {
	cmd := exec.Command(h.script, args...)
	cmd.Env = h.env
	output, err := cmd.CombinedOutput()
	require.NoError(h.t, err, "lab %v: %s", args, output)
	return strings.TrimSpace(string(output))
}

func (h hosts) sent(rail int, host string) int {
	n, err := strconv.Atoi(h.lab("bytes", strconv.Itoa(rail), host))
	require.NoError(h.t, err)
	return n
}

type verdict struct {
	Name, Unchecked                string
	Held, Crossed, Broken, Skipped int
	Rules                          []struct {
		Rule, Outcome, Detail string
		Crossed               bool
	}
}

// conform starts the command. Its result waits for the verdicts, and the exit status.
func (h hosts) conform(host string, args ...string) (wait func(status int) []verdict) {
	ctx, cancel := context.WithTimeout(h.t.Context(), 5*time.Minute)
	h.t.Cleanup(cancel)
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, h.script, append([]string{"exec", host, h.weft, "conform", "--json"}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = h.env, &stdout, &stderr, time.Second
	require.NoError(h.t, cmd.Start())
	return func(status int) []verdict {
		_ = cmd.Wait() // the status says it all
		var report struct{ Providers []verdict }
		if stdout.Len() > 0 {
			require.NoError(h.t, json.Unmarshal(stdout.Bytes(), &report))
		}
		require.Equal(h.t, status, cmd.ProcessState.ExitCode(), "on %s: %s%s", host, &stderr, details(report.Providers, "broken"))
		return report.Providers
	}
}

func details(verdicts []verdict, outcome string) (text string) {
	for _, v := range verdicts {
		for _, rule := range v.Rules {
			if rule.Outcome == outcome {
				text += rule.Rule + ": " + rule.Detail + "\n"
			}
		}
	}
	return text
}

// The rails are crossed, so that no device reaches its namesake.
func TestEveryRuleHoldsBetweenTwoHosts(t *testing.T) {
	h := newHosts(t, lab.Crossed, lab.Crossed)
	near := h.conform("a", "--connect", "198.18.0.2:7400")
	far := h.conform("b", "--listen", ":7400")
	verdicts := near(0)
	assert.Equal(t, verdicts, far(0))

	require.Len(t, verdicts, 2)
	assert.Equal(t, "it has no rail between these hosts", verdicts[0].Unchecked)
	var alone []string
	for _, rule := range verdicts[1].Rules {
		if rule.Outcome == "skipped" {
			assert.Regexp(t, "^(direct|lossless)/", rule.Rule, rule.Detail)
		} else if !rule.Crossed {
			alone = append(alone, rule.Rule)
		}
	}
	assert.Equal(t, []string{"port/name", "port/rails", "port/rail-list", "delivery/self", "access/self"}, alone)
	for rail := range 2 {
		assert.Greater(t, h.sent(rail, "a"), 10<<20, "rail %d carried no bulk", rail)
	}
}

func TestHostsMeetThroughAFileAcrossARouter(t *testing.T) {
	h := newHosts(t, lab.Routed)
	file := filepath.Join(t.TempDir(), "addr")
	far := h.conform("b", "--listen", file)
	verdicts := h.conform("a", "-p", "tcp", "--connect", file, "--only", "dial/,delivery/sizes,failover/outage")(0)
	far(0)
	assert.Equal(t, 7, verdicts[0].Crossed)
}

// Peers on one host keep to loopback, however many devices it has.
func TestOneHostWithTwoDevicesHasNothingToStripe(t *testing.T) {
	verdicts := newHosts(t, lab.Direct, lab.Direct).conform("a", "-p", "tcp", "--only", "port/rail,rails/,failover/all-silent")(0)
	assert.Equal(t, 3, verdicts[0].Held)
	assert.Contains(t, details(verdicts, "skipped"), "rails/striping: it takes 2 network devices")
}

func TestACutCableEndsBothSides(t *testing.T) {
	h := newHosts(t, lab.Direct)
	far := h.conform("b", "--listen", ":7400")
	near := h.conform("a", "-p", "tcp", "--connect", "198.18.0.2:7400", "--deadline", "9s", "--only", "frames/,delivery/,failover/")
	for start := time.Now(); h.sent(0, "a") < 1<<20; {
		require.Less(t, time.Since(start), time.Minute, "the suite never started")
	}
	h.lab("drop", "0")
	assert.Regexp(t, "lost the far process during .*: it has been silent for 3s", details(near(1), "broken"))
	far(1)
}
