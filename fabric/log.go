package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/setting"
)

// levelTrace is quieter than info, as it is in libfabric.
const levelTrace = (slog.LevelInfo + slog.LevelWarn) / 2

func parseLevel(name string) (slog.Level, error) {
	switch strings.ToLower(setting.Tidy(name)) {
	case "warn", "warning":
		return slog.LevelWarn, nil
	case "trace":
		return levelTrace, nil
	case "info":
		return slog.LevelInfo, nil
	case "debug":
		return slog.LevelDebug, nil
	}
	return 0, errors.New("not a log level; choose warn, trace, info or debug")
}

// logs hands out the loggers of one endpoint.
type logs struct {
	root    *slog.Logger // nil: no log was asked for
	allowed nameList
	file    io.Closer // nil unless the log goes to a file
}

func (s *settings) openLog(providers []string) (*logs, error) {
	sources := append([]string{coreName}, providers...)
	l := &logs{root: s.Logger, allowed: parseNameList(s.LogProviders, sources)}
	l.allowed.add(shmName, l.allowed.psm)
	l.allowed.add(verbsName, l.allowed.psm)
	l.allowed.add(coreName, l.allowed.psm)
	// A libfabric in the same job reads the variable too, so its names are no mistake.
	if !l.allowed.exclude && !slices.ContainsFunc(l.allowed.names, func(name string) bool {
		return slices.Contains(sources, name) || errors.Is(whyLacking(name), errNotBuiltIn)
	}) {
		return nil, s.blame(fieldLogProviders, fmt.Errorf("names no provider; choose from %s", strings.Join(sources, ", ")))
	}
	if s.Logger != nil || s.LogLevel == "" && s.LogFile == "" {
		return l, nil
	}

	level, err := parseLevel(cmp.Or(s.LogLevel, "warn"))
	if err != nil {
		return nil, err
	}
	out := os.Stderr
	if s.LogFile != "" {
		out, err = openLogFile(s.LogFile)
		if err != nil {
			return nil, s.blame(fieldLogFile, fmt.Errorf("%w; name a file that this user can write", err))
		}
		l.file = out
	}
	l.root = slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: level}))
	return l, nil
}

func openLogFile(pattern string) (*os.File, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	name := strings.NewReplacer("%h", host, "%p", strconv.Itoa(os.Getpid()), "%%", "%").Replace(pattern)
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}

// of returns the logger of a provider, or of the engine for coreName.
func (l *logs) of(name string) *slog.Logger {
	if l.root == nil || !l.allowed.allows(name) {
		return slog.New(slog.DiscardHandler)
	}
	return l.root.With("provider", name)
}

// close is for a log that no Endpoint took over.
func (l *logs) close() {
	if l.file != nil {
		_ = l.file.Close() // writes are not buffered, so nothing is lost
	}
}
