package fabric

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/providers/efa"
)

// unpluggedProvider has a name, and never opens.
type unpluggedProvider string

var errUnplugged = errors.New("the cable is out")

func (p unpluggedProvider) Name() string { return string(p) }

func (unpluggedProvider) Open(provider.Host, provider.Options) (provider.Port, error) {
	return nil, errUnplugged
}

func namesWhere(t *testing.T, config Config, keep func(choice) bool) string {
	t.Helper()
	sel, err := mustResolve(t, config, nil).selectProviders()
	require.NoError(t, err)
	var names []string
	for _, c := range sel.choices {
		if keep(c) {
			names = append(names, c.Name())
		}
	}
	return strings.Join(names, " ")
}

func isSelected(c choice) bool { return c.selected }

func TestProviderLists(t *testing.T) {
	const all = "shm efa verbs tcp"
	for list, want := range map[string]string{
		"": all, "^": all, "tcp,shm": "shm tcp", "TCP, Shm": "shm tcp", "shm tcp": "shm tcp", ",tcp,,": "tcp",
		"^tcp": "shm efa verbs", "^ shm": "efa verbs tcp", "^tcp,shm": "efa verbs", "tcp,^shm": "tcp", "^tcp,^shm": "shm efa verbs",
		"tcp;ofi_rxm": "tcp", "tcp ; rxm": "tcp", "sockets": "tcp", "net;ofi_rxm": "tcp",
		"^tcp;ofi_rxm": all, "^ofi_rxm": all, "^sockets": all, "^verbs,psm3": "shm efa tcp", "^psm2": all,
		"bogus,tcp": "tcp", "verbs;ofi_rxm,shm": "shm verbs", "ofi_rxm": "", "tcp;shm": "", "tc": "", ",": "",
		"psm2": "shm verbs", "PSM3;ofi_rxd": "shm verbs", "opx,tcp": "shm verbs tcp",
	} {
		assert.Equal(t, want, namesWhere(t, Config{Provider: list}, isSelected), "%q", list)
	}
}

func TestOwnProvidersAreSelectedLikeBuiltIns(t *testing.T) {
	own := []provider.Provider{unpluggedProvider("net"), unpluggedProvider("shm")}
	for list, want := range map[string]string{"": "shm efa verbs tcp net", "net": "net", "^net": "shm efa verbs tcp"} {
		assert.Equal(t, want, namesWhere(t, Config{Provider: list, Providers: own}, isSelected), "%q", list)
	}
	assert.Equal(t, "shm net", namesWhere(t, Config{Providers: own}, func(c choice) bool {
		_, ours := c.Provider.(unpluggedProvider)
		return ours
	}))
}

func TestAProviderWithSettingsIsRequired(t *testing.T) {
	hasRDMA, hasVerbs := len(rdma.Names()) > 0, len(rdma.Names()) > len(efa.Devices())
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{Provider: "shm,tcp", ShmDisableCMA: true}, ""},
		{Config{ShmDir: "/run"}, "shm"},
		{Config{Listen: ":1", Key: "k"}, "tcp"},
		{Config{TCPInterface: "lo"}, "tcp"},
		{Config{TCPPortHigh: 2000}, "tcp"},
		{Config{Rails: []string{"lo"}}, map[bool]string{false: "tcp"}[hasRDMA]},
		{Config{VerbsDevices: []string{"mlx5"}}, map[bool]string{true: "verbs"}[hasVerbs]},
		{Config{Rails: []string{"own0"}, Providers: []provider.Provider{unpluggedProvider("own")}}, ""},
	} {
		assert.Equal(t, c.want, namesWhere(t, c.config, func(c choice) bool { return c.required }), "%+v", c.config)
	}
}

func TestBadSelections(t *testing.T) {
	own := func(p ...provider.Provider) Config { return Config{Providers: p} }
	for want, config := range map[string]Config{
		"Config.Providers[0] is nil":          own(nil),
		`named ""; use 1 to 32`:               own(unpluggedProvider("")),
		`named "My,Net"; use 1 to 32`:         own(unpluggedProvider("My,Net")),
		`named "core", which is taken`:        own(unpluggedProvider("core")),
		`[1] is named "a", which is taken`:    own(unpluggedProvider("a"), unpluggedProvider("a")),
		`Config.Provider="shm" leaves it out`: {Provider: "shm", Listen: ":1", Key: "k"},
		"Config.Providers replaces tcp":       {Listen: ":1", Key: "k", Providers: []provider.Provider{unpluggedProvider("tcp")}},
	} {
		_, err := mustResolve(t, config, nil).selectProviders()
		assert.ErrorContains(t, err, want)
	}
}

func TestNamingEFABringsShmAlong(t *testing.T) {
	root := t.TempDir()
	t.Setenv("SYSFS_PATH", root)
	assert.Equal(t, "efa tcp", namesWhere(t, Config{Provider: "efa,tcp"}, isSelected), "with no device")

	device := filepath.Join(root, "class/infiniband/rdmap0s6/device")
	require.NoError(t, os.MkdirAll(device, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(device, "vendor"), []byte("0x1d0f\n"), 0o600))
	for _, c := range []struct {
		config             Config
		selected, required string
	}{
		{Config{Provider: "efa"}, "shm efa", "efa"},
		{Config{Provider: "efa,cxi"}, "shm efa", "efa"},
		{Config{Provider: "efa,tcp"}, "shm efa tcp", ""},
		{Config{Provider: "efa", EFAShmTransfer: new(false)}, "efa", "efa"},
		{Config{Provider: "efa,shm", EFAShmTransfer: new(false)}, "shm efa", ""},
		{Config{Provider: "efa", Providers: []provider.Provider{efa.Provider{}}}, "efa", ""},
		{Config{Provider: "^shm"}, "efa verbs tcp", ""},
		{Config{EFAInterfaces: []string{"rdmap0s6"}}, "shm efa verbs tcp", "efa"},
		{Config{VerbsDevices: []string{"mlx5"}}, "shm efa verbs tcp", ""},
	} {
		assert.Equal(t, c.selected, namesWhere(t, c.config, isSelected), "%+v", c.config)
		assert.Equal(t, c.required, namesWhere(t, c.config, func(c choice) bool { return c.required }), "%+v", c.config)
	}
}
