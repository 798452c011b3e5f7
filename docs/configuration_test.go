// Package docs keeps the manual's generated tables true.
package docs

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/job"
)

var update = flag.Bool("update", false, "rewrite the tables in configuration.md")

func TestThePageHoldsEverySetting(t *testing.T) {
	const path = "configuration.md"
	for config, settings := range map[string][]fabric.Setting{"fabric.Config": fabric.Settings(), "job.Config": job.Settings()} {
		heading := "| Variable | `" + config + "` field | Type | Default | Meaning |\n"
		want := "|---|---|---|---|---|"
		for _, s := range settings {
			want += fmt.Sprintf("\n| `%s` | `%s` | %s | %s | %s |", strings.Join(s.Variables, "`, `"), s.Field, s.Type, s.Default, s.Help)
		}
		page, err := os.ReadFile(path)
		require.NoError(t, err)
		before, rest, found := strings.Cut(string(page), heading)
		require.True(t, found, "%s lacks the heading %q", path, heading)
		got, after, _ := strings.Cut(rest, "\n\n")
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(before+heading+want+"\n\n"+after), 0o644))
			continue
		}
		assert.Equal(t, want, got, "run: go test ./docs -update")
	}
}
