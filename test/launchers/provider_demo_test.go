//go:build launchers && plugins

package launchers

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestProviderDemo(t *testing.T) {
	story := start(t, lab.Loopback(t).With("FI_TCP_IFACE="), lab.Script(t, "demo-mpi")).lines()
	assert.Regexp(t, `(?s)cutting rail2.* 6 s .*lost [1-9]\d* packets.*10 s .*exchanged [1-9]\d* blocks .* 0 wrong`, strings.Join(story, "\n"))
}
