//go:build lab

package main

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDemoCutsAndRestoresARail(t *testing.T) {
	demo := exec.Command("../../scripts/demo-failover")
	out, err := demo.CombinedOutput()
	require.NoError(t, err, "%s", out)

	const both, onlyRail0 = `rail0 +[1-9]\d* +rail1 +[1-9]\d* `, `rail0 +[1-9]\d* +rail1 +0 `
	story := `(?s)` + both + `.*rail1 is down.*` + onlyRail0 + `.*rail1 is active.*` + both + `.*in order and intact`
	assert.Regexp(t, story, string(out))
	assert.NoFileExists(t, fmt.Sprintf("/run/netns/weft-demo-%d-a", demo.Process.Pid))
}
