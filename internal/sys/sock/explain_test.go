package sock

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestEachLimitNamesItsMend(t *testing.T) {
	for _, limit := range []struct {
		call  string
		errno unix.Errno
		mend  string
	}{
		{"socket", unix.EMFILE, "ulimit -n"},
		{"socket", unix.ENFILE, "fs.file-max"},
		{"sendmsg", unix.ETOOMANYREFS, "ulimit -n"},
		{"epoll_ctl", unix.ENOSPC, "max_user_watches"},
	} {
		err := Explain(limit.call, limit.errno)
		assert.ErrorIs(t, err, limit.errno)
		assert.ErrorContains(t, err, limit.mend)
	}
	assert.EqualError(t, Explain("bind", unix.ENOSPC), "bind: no space left on device")
	assert.NoError(t, Explain("bind", nil))
}
