package backend

import (
	"log/slog"
	"os"
	"strings"

	"github.com/weft-fabric/weft/internal/setting"
)

// A logger is NCCL's, which has warnings and information.
type logger func(warning bool, text string)

// structured returns a log for an endpoint. NCCL_DEBUG chooses what is shown of it.
func (l logger) structured() *slog.Logger {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}
	if strings.EqualFold(setting.Tidy(os.Getenv("FI_LOG_LEVEL")), "debug") {
		options.Level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(l, options))
}

// Write takes one record of a text handler, which starts with its level.
func (l logger) Write(record []byte) (int, error) {
	level, text, _ := strings.Cut(strings.TrimSpace(string(record)), " ")
	l(level == "level=WARN" || level == "level=ERROR", text)
	return len(record), nil
}
