package shm

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

var (
	errUsersDiffer = errors.New("the peer runs as another user")
	errPidHidden   = errors.New("the peer is in another pid namespace")
)

// processOf names the process at the other end of a socket, or says why its memory is out of
// reach. Direct copies never cross users, as they would act with the greater one's rights.
func processOf(peer *unix.Ucred) process {
	otherUser, hidden := int(peer.Uid) != os.Geteuid(), peer.Pid == 0
	switch {
	case otherUser && hidden:
		return process{unreadable: fmt.Errorf("%w, and %w", errUsersDiffer, errPidHidden)}
	case otherUser:
		return process{unreadable: errUsersDiffer}
	case hidden:
		return process{unreadable: errPidHidden}
	}
	return process{pid: int(peer.Pid)}
}

// probe finds out whether we can copy straight from the peer.
func (c *conn) probe() {
	pt := c.port
	c.process.cookie, c.process.cookieAt = c.in.cookie.Load(), c.in.cookieAt.Load()
	if !pt.allowCMA || c.process.cookieAt == 0 {
		return
	}
	if c.process.unreadable != nil {
		c.cannotPull(c.process.unreadable)
		return
	}
	err := c.process.read(nil, 0, false)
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
	c.port.warnOnce("direct copies between processes are not allowed, so large messages are copied twice; "+mendFor(err), err)
}

func mendFor(refusal error) string {
	var mends []string
	if errors.Is(refusal, errUsersDiffer) {
		mends = append(mends, "run both as one user (runAsUser in Kubernetes, --user in Docker)")
	}
	if errors.Is(refusal, errPidHidden) {
		mends = append(mends, "put both in one pid namespace (in Kubernetes, shareProcessNamespace within a pod "+
			"or hostPID between pods; in Docker, --pid=container:NAME or --pid=host)")
	}
	if len(mends) == 0 {
		return "check kernel.yama.ptrace_scope and any seccomp filter, and that both have the same group and user namespace"
	}
	return strings.Join(mends, ", and ")
}
