//go:build lab

package test

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestTheWarningAboutDirectCopiesNamesItsCause(t *testing.T) {
	ownPids := []string{"unshare", "--pid", "--fork", "--kill-child", "--mount-proc"}
	asUser := func(id string) []string { return []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"} }
	pids := []string{"another pid namespace", "shareProcessNamespace", "hostPID", "--pid"}
	users := []string{"another user", "runAsUser", "--user"}
	for name, c := range map[string]struct{ first, second, says, omits []string }{
		"two pid namespaces": {ownPids, ownPids, pids, users},
		"two users":          {asUser("60001"), asUser("60002"), users, pids},
		"both":               {slices.Concat(ownPids, asUser("60001")), slices.Concat(ownPids, asUser("60002")), slices.Concat(pids, users), nil},
		"neither":            {},
	} {
		t.Run(name, func(t *testing.T) {
			network, dir := lab.NewNetwork(t), shortTempDir(t)
			require.NoError(t, os.Chmod(dir, 0o777))
			host := network.Within(network.A).With("WEFT_SHM_DIR=" + dir)
			a, b := connected(t, host.Under(c.first...), host.Under(c.second...))
			startDuplex(a, b, lab.Workload{Sizes: []int{4 * mib}, Count: 2, Window: 2}).finish()
			require.Equal(t, []string{"shm"}, carriers(a, b))
			for _, p := range []*lab.Process{a, b} {
				warnings := p.Logged("level=WARN", "direct copies")
				if c.says == nil {
					assert.Empty(t, warnings)
					continue
				}
				require.Len(t, warnings, 1)
				for _, word := range c.says {
					assert.Contains(t, warnings[0], word)
				}
				for _, word := range append([]string{"ptrace", "seccomp"}, c.omits...) {
					assert.NotContains(t, warnings[0], word)
				}
			}
			closeAll(t, a, b)
		})
	}
}
