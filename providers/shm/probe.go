package shm

import (
	"errors"

	"golang.org/x/sys/unix"
)

// probe finds out whether we can copy straight from the peer.
func (c *conn) probe() {
	pt := c.port
	c.process.cookie, c.process.cookieAt = c.in.cookie.Load(), c.in.cookieAt.Load()
	if !pt.allowCMA || c.process.cookieAt == 0 {
		return
	}
	err := errors.New("the peer has another user or pid namespace")
	if c.process.pid != 0 {
		err = c.process.read(nil, 0, false)
	}
	if errors.Is(err, unix.EFAULT) || errors.Is(err, unix.ESRCH) {
		return // it has hung up already
	}
	if err != nil {
		c.cannotPull(err)
		return
	}
	c.in.canPull.Store(1)
	c.canPull, c.canPush, c.canShare = true, true, c.process.visible() && guardPage() != 0
}

func (c *conn) cannotPull(err error) {
	c.canPull = false
	c.in.canPull.Store(0)
	c.port.warnOnce("direct copies between processes are not allowed, so large messages are copied twice; "+
		"check kernel.yama.ptrace_scope and any seccomp filter", err)
}
