package fabric

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mustOpenLog(t *testing.T, config Config) *logs {
	t.Helper()
	l, err := mustResolve(t, config, nil).openLog([]string{"shm", "tcp"})
	require.NoError(t, err)
	t.Cleanup(l.close)
	return l
}

func TestLogLevelsRunFromQuietToLoud(t *testing.T) {
	levels := []slog.Level{slog.LevelWarn, levelTrace, slog.LevelInfo, slog.LevelDebug}
	for enabled, name := range []string{"", "warn", "Trace", "INFO", "debug"} {
		log := mustOpenLog(t, Config{LogLevel: name}).of(coreName)
		for i, level := range levels {
			assert.Equal(t, i < enabled, log.Enabled(t.Context(), level), "%v at %q", level, name)
		}
	}
}

func TestLogProvidersFilterTheLog(t *testing.T) {
	for list, want := range map[string][]string{
		"": {"core", "shm", "tcp"}, "TCP, core": {"core", "tcp"}, "^shm": {"core", "tcp"}, "sockets": {"tcp"}, "cxi": {}, "psm3": {"core", "shm"},
	} {
		var out bytes.Buffer
		l := mustOpenLog(t, Config{LogProviders: list, Logger: slog.New(slog.NewTextHandler(&out, nil))})
		for _, name := range []string{"core", "shm", "tcp"} {
			l.of(name).Warn("hello")
		}
		assert.Equal(t, len(want), bytes.Count(out.Bytes(), []byte("\n")), "%q", list)
		for _, name := range want {
			assert.Contains(t, out.String(), "msg=hello provider="+name)
		}
	}
}

func TestLogFileIsExpandedAndAppendedTo(t *testing.T) {
	dir := t.TempDir()
	for _, message := range []string{"first", "second"} {
		log := mustOpenLog(t, Config{LogFile: filepath.Join(dir, "%h-%p-%%p.log")}).of("tcp")
		log.Warn(message)
		log.Info("chatter")
	}
	host, err := os.Hostname()
	require.NoError(t, err)
	text, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("%s-%d-%%p.log", host, os.Getpid())))
	require.NoError(t, err)
	assert.Regexp(t, `^.*msg=first provider=tcp\n.*msg=second provider=tcp\n$`, string(text))
}
