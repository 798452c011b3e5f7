package main

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/testenv"
)

// someRules are quick, and of each kind: alone, on bare ports, and on endpoints.
const someRules = "port/rails,dial/up,lend/close,delivery/empty,close/frees"

func TestConformChecksEachProviderBetweenProcesses(t *testing.T) {
	output := start(t, "FI_PROVIDER=shm,tcp", "WEFT_LISTEN=127.0.0.1:1", "conform", "--only", someRules, "--seed", "7", "--json").succeeds(t)
	report := decode[conformReport](t, output)
	assert.EqualValues(t, 7, report.Seed)
	require.Len(t, report.Providers, 2)
	shm, tcp := report.Providers[0], report.Providers[1]
	assert.Equal(t, "MaxLent is zero", shm.Rules[2].Detail)
	shm.Rules, tcp.Rules = nil, nil
	assert.Equal(t, providerResult{Name: "shm", Held: 4, Crossed: 3, Skipped: 1}, shm)
	assert.Equal(t, providerResult{Name: "tcp", Held: 5, Crossed: 4}, tcp)
}

func TestConformReportsABrokenRule(t *testing.T) {
	// No provider can do this in the time.
	p := start(t, "conform", "-p", "tcp", "--only", " Peer/Stopped", "--deadline", "100ms")
	assert.Empty(t, p.fails(t, exitFailure))
	assert.Contains(t, p.stdout.String(), "tcp breaks peer/stopped (seed 1)")
	assert.Contains(t, p.stdout.String(), "FAILED: 0 held (0 between the processes), 1 broken, 0 skipped")
}

func TestConformHonoursTheProvidersVariables(t *testing.T) {
	assert.Contains(t, start(t, "FI_TCP_IFACE=nosuch0", "conform", "-p", "tcp").fails(t, exitFailure), `FI_TCP_IFACE="nosuch0"`)
	assert.Contains(t, start(t, "conform", "-p", "nosuch").fails(t, exitFailure), `"nosuch" is unknown`)
	output := start(t, "FI_SHM_DISABLE_CMA=1", "conform", "-p", "shm", "--only", "direct/read").succeeds(t)
	assert.Contains(t, output, "0 held")
}

func TestConformOutlivesItsFarProcess(t *testing.T) {
	p := start(t, "conform", "-p", "tcp", "--only", "peer/,failover/")
	require.NoError(t, syscall.Kill(p.child(t), syscall.SIGKILL))
	p.fails(t, exitFailure)
	assert.Contains(t, p.stdout.String(), "tcp: lost the far process during ")
	assert.Contains(t, p.stdout.String(), "skipped: the far process is lost")
}

func TestConformConnectsThroughAFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "an addr:1")
	far := start(t, "conform", "-p", "tcp", "--listen", file)
	output := start(t, "FI_PROVIDER=shm,tcp", "conform", "--only", someRules, "--connect", file).succeeds(t)
	assert.Equal(t, "shm    not checked: on the other side, it is not selected\n"+
		"tcp    ok: 5 held (4 between the processes), 0 broken, 0 skipped\n", output)
	assert.Equal(t, output, far.succeeds(t))
}

func TestConformFailsOnBothSidesWithNothingInCommon(t *testing.T) {
	file := filepath.Join(t.TempDir(), "addr")
	far, near := start(t, "conform", "-p", "tcp", "--listen", file), start(t, "conform", "-p", "shm", "--connect", file)
	assert.Contains(t, near.fails(t, exitFailure), "no provider could be checked")
	assert.Contains(t, far.fails(t, exitFailure), "no provider could be checked")
}

func TestConformAtAPortNeedsTheKey(t *testing.T) {
	at := testenv.HostPort()
	connect := func(key string) *process {
		return start(t, "WEFT_KEY="+key, "conform", "-p", "tcp", "--only", "dial/up", "--connect", at)
	}
	intruder := connect("not the right secret")
	far := start(t, "WEFT_KEY=the right secret", "conform", "--listen", at)
	refusal := intruder.fails(t, exitFailure)
	assert.Contains(t, refusal, "authentication failed")
	assert.NotContains(t, refusal, "right secret")
	assert.Contains(t, connect("the right secret").succeeds(t), "ok: 1 held")
	far.succeeds(t)
}

func TestConformBadUsage(t *testing.T) {
	assertBadUsage(t, map[string]string{
		"conform tcp":                      `"tcp"`,
		"conform --only farmes/":           "no rule starts so; the groups are port/ dial/",
		"conform --only dial/,":            `--only ""`,
		"conform --only=":                  "--only needs",
		"conform --provider=":              "--provider needs",
		"conform --seed -1":                "--seed",
		"conform --deadline 0s":            "--deadline must be",
		"conform --listen a --seed 2":      "the side that has --connect",
		"conform --listen 127.0.0.1:7400":  "set WEFT_KEY",
		"conform --connect 127.0.0.1:7400": "set WEFT_KEY",
	})
}

func TestConformShowsTheOtherSidesWordsAsText(t *testing.T) {
	assert.NotContains(t, providerResult{Name: "tcp", Unchecked: "\x1b[2J\r"}.String(), "\x1b")
}
