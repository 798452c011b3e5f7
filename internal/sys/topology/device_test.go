package topology

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestFar(t *testing.T) {
	allowed := []int{9}
	for list, want := range map[string]bool{
		"0-7,16-23\n": true, "8-15\n": false, "1,9\n": false, "4000-4100\n": true, "\n": false, "junk": false,
	} {
		sys := fstest.MapFS{"eth0/device/local_cpulist": {Data: []byte(list)}}
		assert.Equal(t, want, far(sys, "eth0", allowed), "%q", list)
	}
	assert.False(t, far(fstest.MapFS{}, "veth0", allowed))
}
