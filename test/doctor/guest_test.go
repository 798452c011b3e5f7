//go:build rdmavm

package doctor

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests change the whole machine, so they run only in the guest of scripts/rdma-vm,
// beside a command that scripts/test-rdma has built.
func init() { weft = "./weft" }

// without is a command under which root lacks a capability.
func without(capability string) []string { return []string{"setpriv", "--bounding-set=-" + capability} }

func shell(t *testing.T, script string) {
	t.Helper()
	require.FileExists(t, "/run/job/cwd", "this is not the guest")
	output, err := exec.Command("sh", "-ec", script).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestGuestYama(t *testing.T) {
	shell(t, "sysctl -w kernel.yama.ptrace_scope=1")
	assert.Regexp(t, "^warning: .* => sysctl -w kernel.yama.ptrace_scope=0\n$", under(t, without("sys_ptrace")...).of("direct-copy"))
	shell(t, "sysctl -w kernel.yama.ptrace_scope=0")
	assert.Regexp(t, onlyOK, under(t, without("sys_ptrace")...).of("direct-copy"))
}

func TestGuestMemlock(t *testing.T) {
	low := []string{"prlimit", "--memlock=65536"}
	assert.Regexp(t, onlyOK, under(t, low...).of("memlock"), "root may pass the limit")
	limited := under(t, append(low, without("ipc_lock")...)...)
	assert.Regexp(t, "^warning: a process may lock only 64 KiB.* => ulimit -l unlimited", limited.of("memlock"))
	assert.Regexp(t, "^warning: ", limited.of("rdma"))
}

func TestGuestWithoutTheLibrary(t *testing.T) {
	found := after(t, "touch /tmp/libibverbs.so.1; export LD_LIBRARY_PATH=/tmp")
	assert.Regexp(t, "^warning: rxe0 is unusable: cannot load libibverbs.* => install rdma-core", found.of("rdma"))
}

func TestGuestPairsOverVerbs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "addr")
	listener := start(t, []string{"env", "FI_PROVIDER=verbs", "WEFT_NODE_ID=b"}, "--listen", file)
	a := start(t, []string{"env", "FI_PROVIDER=verbs", "WEFT_NODE_ID=a"}, "--connect", file)()
	assert.Zero(t, listener().status)
	assert.Regexp(t, "^ok: rxe0:1, rxe1:1 => \nnote: traffic on rxe0:1, rxe1:1 is not sealed.* => .*WEFT_ENCRYPT=require.*\n$", a.of("rdma"))
	assert.Regexp(t, "^ok: 2 of 4 pairs", a.of("pairs"))
	require.NotEmpty(t, a.Pairs)
	assert.True(t, a.Pairs[0].Works())
	assert.Equal(t, 4096, a.Pairs[0].Remote.MTU)
}

func TestGuestPortsThatAreDown(t *testing.T) {
	t.Cleanup(func() { shell(t, "ip link set rail0 up; ip link set rail1 up") })
	shell(t, "ip link set rail1 down")
	assert.Regexp(t, "^ok: rxe0:1 => \nnote: rxe1:1 is down => check its cable", under(t).of("rdma"))
	shell(t, "ip link set rail0 down")
	assert.Regexp(t, "^warning: rxe0:1 is down.*\nwarning: rxe1:1 is down", under(t).of("rdma"))
}
