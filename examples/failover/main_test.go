package main

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStreamOnLoopback(t *testing.T) {
	t.Setenv("FI_PROVIDER", "tcp")
	t.Setenv("FI_TCP_IFACE", "lo")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	file := filepath.Join(t.TempDir(), "address")

	var sender, receiver strings.Builder
	received := make(chan error, 1)
	go func() { received <- run(ctx, []string{"receive", file}, &receiver) }()
	require.NoError(t, run(ctx, []string{"send", file, (2 * interval).String()}, &sender))
	require.NoError(t, <-received)

	assert.Regexp(t, `lo +[1-9]\d* +total +[1-9]\d* Mbit/s`, sender.String())
	assert.Regexp(t, `received [1-9]\d* messages`, receiver.String())
	assert.NoFileExists(t, file)
}

func TestUsage(t *testing.T) {
	assert.ErrorContains(t, run(t.Context(), []string{"send"}, nil), "usage")
}
