package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheNoticeFollowsEveryBlock(t *testing.T) {
	t.Setenv("FI_TCP_IFACE", "lo")
	for _, provider := range []string{"shm", "tcp"} {
		t.Setenv("FI_PROVIDER", provider)
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, "the cache wrote 200 blocks over "+provider+"\n", out.String())
	}
}
