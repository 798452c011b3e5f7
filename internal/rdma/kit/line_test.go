package kit

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

type waiter struct {
	Place
	resume func()
}

func (w *waiter) Resume() { w.resume() }

func TestALineGivesEachOneTurnAndRotates(t *testing.T) {
	var line Line
	var turns string
	for _, name := range []string{"a", "b", "c"} {
		w := new(waiter)
		w.resume = func() {
			turns += name
			assert.False(t, w.InLine())
			line.Join(w)
		}
		line.Join(w)
		line.Join(w)
		assert.True(t, w.InLine())
	}
	line.Resume()
	line.Resume()
	assert.Equal(t, "bca"+"cab", turns)
}
