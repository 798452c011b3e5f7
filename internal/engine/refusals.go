package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/wire"
)

// A warningLimit bounds the warnings that anyone on the network can cause: ten at once, and then one a second.
type warningLimit struct {
	paidUntil time.Duration
	skipped   int
}

func (c *conn) warn(message string, attributes ...slog.Attr) {
	const each, burst = time.Second, 10
	limit, now := &c.e.warnings, c.e.loop.Now
	if limit.paidUntil-now >= burst*each {
		limit.skipped++
		return
	}
	limit.paidUntil = max(limit.paidUntil, now) + each
	if _, from := c.Addrs(); from.IsValid() {
		attributes = append(attributes, slog.String("from", from.String()))
	}
	if limit.skipped > 0 {
		attributes, limit.skipped = append(attributes, slog.Int("not_logged", limit.skipped)), 0
	}
	c.Port.Log.LogAttrs(context.Background(), slog.LevelWarn, message, attributes...)
}

// Refused implements handshake.Conn.
func (c *conn) Refused(reason handshake.Refusal, version uint64) {
	switch reason {
	case handshake.WrongVersion:
		c.warn("refused a connection with another wire version", slog.Uint64("theirs", version), slog.Int("ours", wire.Version))
	case handshake.WrongSecret:
		c.warn("refused a connection with a wrong secret or key")
	case handshake.Unsealable:
		c.warn("refused a connection", slog.String("reason", reason.Err(version).Error()))
	}
}

// countAltered records a connection that is about to end because its bytes were changed.
func (c *conn) countAltered(reason error) {
	if c.Counts != nil {
		c.Counts.Altered++
	} else {
		c.e.totals.Altered++
	}
	c.warn("bytes were altered on their way here, so the connection is closed and they are sent again; check the NICs and switches",
		slog.String("reason", reason.Error()))
}
