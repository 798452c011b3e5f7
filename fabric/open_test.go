package fabric

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

func TestOpenFollowsTheEnvironment(t *testing.T) {
	for list, want := range map[string]string{"": "shm", "^shm,efa,verbs": "tcp", "cxi, Sockets\r": "tcp", "psm2": "shm"} {
		environment{"FI_PROVIDER": list, "FI_TCP_IFACE": "loopback"}.install(t)
		var ends [2]*Endpoint
		for i := range ends {
			endpoint, err := Open(Config{})
			require.NoError(t, err, "%q", list)
			t.Cleanup(func() { assert.NoError(t, endpoint.Close()) })
			ends[i] = endpoint
		}
		peer, err := ends[0].Connect(t.Context(), ends[1].Addr())
		require.NoError(t, err, "%q", list)
		assert.Equal(t, want, peer.Paths()[0].Provider, "%q", list)
	}
}

func TestOpenAndInspectSayWhyThereIsNoProvider(t *testing.T) {
	for _, c := range []struct {
		env  environment
		want string
	}{
		{environment{"FI_PROVIDER": "cxi"}, `"cxi" is not built into this version`},
		{environment{"FI_PROVIDER": "cxi,tpc"}, `"cxi" is not built into this version of Weft; "tpc" is unknown; the providers are shm, efa, verbs, tcp`},
		{environment{"FI_PROVIDER": "^shm,tcp,verbs,efa"}, "the list selects none"},
		{environment{"FI_TCP_IFACE": "nosuch0"}, `with FI_TCP_IFACE="nosuch0"`},
	} {
		c.env.install(t)
		_, err := Open(Config{})
		info, inspectErr := Inspect(Config{})
		require.NoError(t, inspectErr)
		for _, err := range []error{err, info.Err} {
			assert.ErrorIs(t, err, ErrNoProvider)
			assert.ErrorContains(t, err, c.want)
			for variable := range c.env {
				assert.ErrorContains(t, err, variable)
			}
		}
	}
}

func TestAMachineWithoutEFA(t *testing.T) {
	t.Setenv("SYSFS_PATH", t.TempDir())
	log := filepath.Join(t.TempDir(), "log")
	environment{"FI_TCP_IFACE": "lo", "FI_EFA_IFACE": "all"}.install(t)
	_, err := Open(Config{Provider: "efa"})
	require.ErrorIs(t, err, ErrNoProvider)
	assert.ErrorContains(t, err, "there is no EFA device")
	for _, list := range []string{"", "efa,tcp"} {
		endpoint, err := Open(Config{Provider: list})
		require.NoError(t, err)
		require.NoError(t, endpoint.Close())
	}

	environment{"FI_TCP_IFACE": "lo"}.install(t)
	endpoint, err := Open(Config{LogFile: log})
	require.NoError(t, err)
	require.NoError(t, endpoint.Close())
	text, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Empty(t, string(text))
}

func TestOpenGivesEachProvidersReason(t *testing.T) {
	environment{}.install(t)
	_, err := Open(Config{Provider: "red,blue", Providers: []provider.Provider{unpluggedProvider("red"), unpluggedProvider("blue")}})
	require.ErrorIs(t, err, ErrNoProvider)
	assert.ErrorContains(t, err, "red")
	assert.ErrorContains(t, err, "blue")
	assert.Equal(t, 2, strings.Count(err.Error(), errUnplugged.Error()))
}

func TestOpenRefusesBadSettingsAndKeepsTheKeySecret(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for variable, value := range map[string]string{
		"WEFT_SHM_DIR": missing, "WEFT_LOG_FILE": missing + "/log", "FI_LOG_PROV": "tpc", "WEFT_LISTEN": "127.0.0.1:port",
	} {
		environment{variable: value, "FI_TCP_IFACE": "lo", "WEFT_KEY": "sesame"}.install(t)
		_, err := Open(Config{})
		require.ErrorContains(t, err, variable+`="`+value+`"`)
		assert.NotContains(t, err.Error(), "sesame")
	}
}

func TestIgnoredNamesAreLoggedAndTheLogIsClosed(t *testing.T) {
	environment{}.install(t)
	log := filepath.Join(t.TempDir(), "log")
	isOpen := func() bool {
		descriptors, err := filepath.Glob("/proc/self/fd/*")
		require.NoError(t, err)
		for _, fd := range descriptors {
			if target, _ := os.Readlink(fd); target == log {
				return true
			}
		}
		return false
	}

	endpoint, err := Open(Config{Provider: "cxi,shm", LogFile: log})
	require.NoError(t, err)
	assert.True(t, isOpen())
	require.NoError(t, endpoint.Close())
	assert.False(t, isOpen())
	text, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Contains(t, string(text), "name=cxi")

	_, err = Open(Config{Provider: "cxi", LogFile: log})
	require.Error(t, err)
	assert.False(t, isOpen())
}

func TestInspectListsRailsAndReasons(t *testing.T) {
	environment{"FI_PROVIDER": "tcp,own,cxi", "FI_TCP_IFACE": "lo"}.install(t)
	info, err := Inspect(Config{Providers: []provider.Provider{unpluggedProvider("own")}})
	require.NoError(t, err)
	require.NoError(t, info.Err)

	got := map[string]string{}
	for _, p := range info.Providers {
		if p.Err != nil {
			got[p.Name] = p.Err.Error()
		} else {
			got[p.Name] = p.Rails[0].Device
		}
	}
	assert.Equal(t, map[string]string{
		"shm": `left out by FI_PROVIDER="tcp,own,cxi"`, "tcp": "lo", "own": errUnplugged.Error(),
		"verbs": `left out by FI_PROVIDER="tcp,own,cxi"`, "efa": `left out by FI_PROVIDER="tcp,own,cxi"`, "cxi": errNotBuiltIn.Error(),
	}, got)
}

func TestNodeIDOverridesTheDirectoryWhichOverridesTheNamespace(t *testing.T) {
	of := func(config Config) provider.ID {
		id, err := mustResolve(t, config, nil).nodeIdentity()
		require.NoError(t, err)
		return id
	}
	dir := t.TempDir()
	assert.NotEqual(t, of(Config{}), of(Config{ShmDir: dir}))
	assert.NotEqual(t, of(Config{}), of(Config{NodeID: "a"}))
	assert.Equal(t, of(Config{NodeID: "a"}), of(Config{NodeID: "a", ShmDir: dir}))
}
