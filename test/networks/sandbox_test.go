//go:build lab

package networks

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// refuseNetlink fails the making of netlink sockets whose type has any of these bits. A filter
// cannot see the groups that one binds to, but only the subscription's starts non-blocking.
var refuseNetlink = lab.NewTask("refuse netlink", func(_ context.Context, _ *lab.Rank, typeBits uint32) error {
	const load, firstArgument = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, 16
	return lab.Seccomp([]unix.SockFilter{
		{Code: load},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_SOCKET, Jf: 5},
		{Code: load, K: firstArgument},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.AF_NETLINK, Jf: 3},
		{Code: load, K: firstArgument + 8},
		{Code: unix.BPF_JMP | unix.BPF_JSET, K: typeBits, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	})
})

func TestASandboxRefusesTheNetlinkSubscription(t *testing.T) {
	s, a, b := lan(t)
	s.control(b, "198.18.0.1", a)
	client, server := a.Spawn(), b.Spawn()
	for _, p := range []*lab.Process{client, server} {
		refuseNetlink.Run(p, unix.SOCK_NONBLOCK)
		p.Open()
		assert.Len(t, p.Logged("will not tell of changes"), 1)
	}
	require.NoError(t, client.Connect(server))
	s.Cable(a, "eth1 198.18.1.1/24", b, "eth1 198.18.1.2/24")
	lab.Await(t, "the new rail is found", func() bool { return len(client.ActivePaths(server)) == 2 })
	converse(client, server)
}

func TestASandboxRefusesNetlinkAltogether(t *testing.T) {
	s, a, b := lan(t)
	s.control(b, "198.18.0.1", a)
	ranks := []*lab.Process{asRank(a, "198.18.0.1", 0, 2).Spawn(), asRank(b, "198.18.0.1", 1, 2).Spawn()}
	for _, p := range ranks {
		refuseNetlink.Run(p, ^uint32(0))
	}
	s.finish(exchange.Start(ranks[0], lab.None{}), exchange.Start(ranks[1], lab.None{}))
	assert.NotEmpty(t, ranks[1].Logged("level=WARN", "cannot list the interfaces"))
}
