//go:build lab

package conform

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

// program is the real command, which TestMain builds.
var program string

func TestMain(m *testing.M) {
	var remove func()
	program, remove = testenv.Build("cmd/weft")
	defer remove()
	m.Run()
}

// railsOf makes two hosts with a rail of each kind.
func railsOf(t *testing.T, kinds ...lab.Kind) *lab.Network {
	network := lab.NewNetwork(t)
	for rail, kind := range kinds {
		network.Add(rail, "max", kind)
	}
	return network
}

type providerResult struct {
	Name, Unchecked                string
	Held, Crossed, Broken, Skipped int
	Rules                          []struct {
		Rule, Outcome, Detail string
		Crossed               bool
	}
}

// conform starts the command. Its result waits for the results, and the exit status.
func conform(t *testing.T, host lab.Host, args ...string) (wait func(status int) []providerResult) {
	var stdout, stderr bytes.Buffer
	cmd := host.With("WEFT_KEY=a secret of this test").Command(append([]string{program, "conform", "--json"}, args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(t, cmd.Start()) // the network ends it, at the latest
	return func(status int) []providerResult {
		_ = cmd.Wait() // the status says it all
		var report struct{ Providers []providerResult }
		if stdout.Len() > 0 {
			require.NoError(t, json.Unmarshal(stdout.Bytes(), &report))
		}
		require.Equal(t, status, cmd.ProcessState.ExitCode(), "%v: %s%s", args, &stderr, details(report.Providers, "broken"))
		return report.Providers
	}
}

func details(results []providerResult, outcome string) (text string) {
	for _, v := range results {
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
	n := railsOf(t, lab.Crossed, lab.Crossed)
	near := conform(t, n.A, "--connect", "198.18.0.2:7400")
	far := conform(t, n.B, "--listen", ":7400")
	results := near(0)
	assert.Equal(t, results, far(0))

	require.Len(t, results, 2)
	assert.Equal(t, "it has no rail between these hosts", results[0].Unchecked)
	var alone []string
	for _, rule := range results[1].Rules {
		if rule.Outcome == "skipped" {
			assert.Regexp(t, "^(direct|write|lossless)/", rule.Rule, rule.Detail)
		} else if !rule.Crossed {
			alone = append(alone, rule.Rule)
		}
	}
	assert.Equal(t, []string{"port/name", "port/rails", "port/rail-list", "delivery/self", "access/self"}, alone)
	for rail := range 2 {
		assert.Greater(t, n.Sent(rail, n.A), int64(10<<20), "rail %d carried no bulk", rail)
	}
}

func TestHostsConnectThroughAFileAcrossARouter(t *testing.T) {
	n := railsOf(t, lab.Routed)
	file := filepath.Join(t.TempDir(), "addr")
	far := conform(t, n.B, "--listen", file)
	results := conform(t, n.A, "-p", "tcp", "--connect", file, "--only", "dial/,delivery/sizes,failover/outage")(0)
	far(0)
	assert.Equal(t, 7, results[0].Crossed)
}

// Peers on one host keep to loopback, however many devices it has.
func TestOneHostWithTwoDevicesHasNothingToStripe(t *testing.T) {
	results := conform(t, railsOf(t, lab.Direct, lab.Direct).A, "-p", "tcp", "--only", "port/rail,rails/,failover/all-silent")(0)
	assert.Equal(t, 3, results[0].Held)
	assert.Contains(t, details(results, "skipped"), "rails/striping: it takes 2 network devices")
}

func TestACutCableEndsBothSides(t *testing.T) {
	n := railsOf(t, lab.Direct)
	far := conform(t, n.B, "--listen", ":7400")
	near := conform(t, n.A, "-p", "tcp", "--connect", "198.18.0.2:7400", "--deadline", "5s", "--only", "frames/,delivery/,failover/")
	lab.Await(t, "the suite is under way", func() bool { return n.Sent(0, n.A) > 1<<20 })
	n.Drop(0)
	assert.Regexp(t, "lost the far process during .*: it has been silent for 5s", details(near(1), "broken"))
	far(1)
}
