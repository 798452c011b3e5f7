//go:build lab

package test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const sameHostname = "LAB_HOSTNAME=twin"

// looks are what other libraries have mistaken for the identity of a host.
type looks struct {
	Hostname, BootID string
	Pid              int
}

var describeLooks = lab.NewRole("describe looks", func(context.Context, *lab.Rank, lab.None) (looks, error) {
	hostname, hostnameErr := os.Hostname()
	bootID, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return looks{hostname, string(bootID), os.Getpid()}, errors.Join(hostnameErr, bootErr)
})

func requireLookAlike(t *testing.T, a, b *lab.Process) {
	t.Helper()
	require.Equal(t, describeLooks.Run(a, lab.None{}), describeLooks.Run(b, lab.None{}))
}

// describeDevShm numbers the file system that the process has at /dev/shm.
var describeDevShm = lab.NewRole("describe /dev/shm", func(context.Context, *lab.Rank, lab.None) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Stat("/dev/shm", &stat)
	return stat.Dev, err
})

func shareDevShm(a, b *lab.Process) bool {
	return describeDevShm.Run(a, lab.None{}) == describeDevShm.Run(b, lab.None{})
}

func TestRanksWithADevShmEachStillShareMemory(t *testing.T) {
	host := lab.NewNetwork(t).A.With(sameHostname)
	a, b := connected(t, host, host)
	requireLookAlike(t, a, b)
	require.False(t, shareDevShm(a, b))
	converse(a, b)
	assert.Equal(t, []string{"shm"}, carriers(a, b))
	closeAll(t, a, b)
}

func TestHostsThatLookAlikeNeverTryShm(t *testing.T) {
	r := newRig(t, equalRails(t, 1), sameHostname)
	requireLookAlike(t, r.a, r.b)
	require.False(t, shareDevShm(r.a, r.b))
	converse(r.a, r.b)
	assert.Equal(t, []string{"tcp"}, carriers(r.a, r.b))
	assert.NotEmpty(t, r.a.Logged("msg=dialling", "provider=tcp"))
	assert.Empty(t, shmAttempts(r.a))
	assert.Empty(t, shmAttempts(r.b))
}

func TestClonedHostsFallBackToTCP(t *testing.T) {
	r := newRig(t, equalRails(t, 1), sameHostname, "WEFT_NODE_ID=clone")
	requireLookAlike(t, r.a, r.b)
	converse(r.a, r.b)
	assert.NotEmpty(t, shmAttempts(r.a), "an equal identity earns a try")
	assert.Equal(t, []string{"tcp"}, carriers(r.a, r.b))
}

func TestForcedShmBetweenHostsFailsWithTheReason(t *testing.T) {
	const timeout = time.Second
	network := equalRails(t, 1)
	connect := func(env ...string) error {
		env = append(env, sameHostname, "FI_PROVIDER=shm", peerTimeout(timeout))
		a, b := network.A.With(env...).Start(), network.B.With(env...).Start()
		start := time.Now()
		err := a.Connect(b)
		assert.Less(t, time.Since(start), timeout+grace)
		assert.ErrorContains(t, err, "shm")
		return err
	}

	err := connect()
	assert.ErrorIs(t, err, fabric.ErrNoProvider)
	assert.ErrorContains(t, err, "node")
	assert.ErrorContains(t, connect("WEFT_NODE_ID=clone"), "not listening on this node")
}

func TestRanksThatAreEachPid1ShareMemory(t *testing.T) {
	network := lab.NewNetwork(t)
	dir := "WEFT_SHM_DIR=" + shortTempDir(t)
	ownPids := []string{"unshare", "--pid", "--fork", "--kill-child", "--mount-proc"}
	container := network.Within(network.A).Under(ownPids...)
	apart := network.Within(network.B).Under(ownPids...)
	for name, hosts := range map[string][2]lab.Host{
		"in one network namespace": {container, container},
		"meeting in a directory":   {container.With(dir), apart.With(dir)},
	} {
		t.Log(name)
		a, b := connected(t, hosts[0], hosts[1])
		requireLookAlike(t, a, b)
		require.Equal(t, 1, describeLooks.Run(a, lab.None{}).Pid)
		require.True(t, shareDevShm(a, b))
		assert.NotEqual(t, shortName(t, a), shortName(t, b))

		// Two more come and go, and take nothing of the first pair's with them.
		c, d := connected(t, hosts[0], hosts[1])
		converse(c, d)
		theirs := listSharedPages.Run(c, lab.None{})
		require.NotEmpty(t, theirs)
		for _, page := range listSharedPages.Run(a, lab.None{}) {
			assert.NotContains(t, theirs, page)
		}
		closeAll(t, c, d)

		converse(a, b)
		assert.Equal(t, []string{"shm"}, carriers(a, b))
		for _, p := range []*lab.Process{a, b} {
			newcomer := hosts[1].Start()
			require.NoError(t, newcomer.Connect(p))
			assert.Equal(t, []string{"shm"}, carriers(newcomer, p))
		}
		closeAll(t, a, b)
	}
}

func TestRanksOfDifferentUsersFindAPathThatWorks(t *testing.T) {
	asUser := func(id string) []string { return []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"} }
	ownUsers := []string{"unshare", "--user", "--map-root-user"}
	for name, c := range map[string]struct {
		first, second []string
		carrier       string
	}{
		"two user namespaces": {ownUsers, ownUsers, "shm"},
		"two users":           {asUser("60001"), asUser("60002"), "tcp"},
		"root and a user":     {nil, asUser("60002"), "tcp"},
	} {
		t.Run(name, func(t *testing.T) {
			network := lab.NewNetwork(t)
			host := network.Within(network.A)
			a, b := connected(t, host.Under(c.first...), host.Under(c.second...))
			require.NotEqual(t, describeUser.Run(a, lab.None{}), describeUser.Run(b, lab.None{}))
			converse(a, b)
			startDuplex(a, b, lab.Workload{Sizes: []int{16 * mib}, Count: 2, Window: 2}).finish()
			assert.Equal(t, []string{c.carrier}, carriers(a, b))
			closeAll(t, a, b)
		})
	}
}

type user struct {
	Namespace string
	ID        int
}

var describeUser = lab.NewRole("describe the user", func(context.Context, *lab.Rank, lab.None) (user, error) {
	namespace, err := os.Readlink("/proc/self/ns/user")
	return user{namespace, os.Getuid()}, err
})

func TestShmNeedsNoRoomInDevShm(t *testing.T) {
	host := lab.NewNetwork(t).A.With("FI_PROVIDER=shm", "FI_SHM_DISABLE_CMA=1")
	for _, full := range []bool{false, true} {
		pair := spawnAll(host, host)
		for _, p := range pair {
			shrinkDevShm.Run(p, full)
			p.Open()
		}
		converse(pair[0], pair[1])
		startDuplex(pair[0], pair[1], lab.Workload{Sizes: []int{16 * mib}, Count: 2, Window: 2}).finish()
		closeAll(t, pair...)
	}
}

// shrinkDevShm is only for processes that have a mount namespace of their own.
var shrinkDevShm = lab.NewTask("shrink /dev/shm", func(_ context.Context, _ *lab.Rank, fill bool) error {
	if err := unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1m"); err != nil || !fill {
		return err
	}
	if err := os.WriteFile("/dev/shm/ballast", make([]byte, 2*mib), 0o600); !errors.Is(err, unix.ENOSPC) {
		return errors.Join(errors.New("/dev/shm did not fill up"), err)
	}
	return nil
})
