package multirail

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBackoffDoublesAndForgives(t *testing.T) {
	var b Backoff
	for _, want := range []time.Duration{0, 20, 40, 80, 160, 320, 640, 1000, 1000} {
		assert.Equal(t, want*time.Millisecond, b.Fail(time.Second))
	}
	assert.Zero(t, b.Fail(time.Minute))
}
