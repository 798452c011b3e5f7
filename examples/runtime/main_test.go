package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestThousandsOfTasks(t *testing.T) {
	t.Setenv("FI_TCP_IFACE", "lo")
	for _, provider := range []string{"shm", "tcp"} {
		t.Setenv("FI_PROVIDER", provider)
		var out strings.Builder
		require.NoError(t, run(t.Context(), 2000, &out))
		assert.Equal(t, "1999 requests in one queue\n"+
			"after 134100 calls: 1161 has the longest sequence, of 181 steps\n"+
			"the host's first message: \"all done\"\n", out.String())
	}
}

func TestRunEndsEveryRequestBeforeItReturnsAnError(t *testing.T) {
	for want, interrupt := range map[error]func(*fabric.Endpoint, context.CancelFunc){
		context.Canceled: func(_ *fabric.Endpoint, cancel context.CancelFunc) { cancel() },
		fabric.ErrClosed: func(e *fabric.Endpoint, _ context.CancelFunc) { e.Close() },
	} {
		endpoint, err := fabric.Open(fabric.Config{Provider: "shm"})
		require.NoError(t, err)
		defer endpoint.Close()
		r := NewRuntime(endpoint, name)
		for range 1000 {
			r.Recv(fabric.Match{}, nil, func(fabric.Status) { t.Error("nothing was sent") })
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go interrupt(endpoint, cancel)
		assert.ErrorIs(t, r.Run(ctx), want)
		assert.Zero(t, r.Pending())
	}
}
