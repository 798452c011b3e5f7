package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLateRepliesLeaveNothingBehind(t *testing.T) {
	t.Setenv("FI_TCP_IFACE", "lo")
	for _, provider := range []string{"shm", "tcp"} {
		t.Setenv("FI_PROVIDER", provider)
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Regexp(t, `^[1-9]\d* calls timed out, the next got "hello", and 0 replies are left over\n$`, out.String())
	}
}
