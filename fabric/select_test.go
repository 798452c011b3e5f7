package fabric

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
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
	for list, want := range map[string]string{
		"": "shm tcp", "^": "shm tcp", "tcp,shm": "shm tcp", "TCP, Shm": "shm tcp", "shm tcp": "shm tcp", ",tcp,,": "tcp",
		"^tcp": "shm", "^ shm": "tcp", "^tcp,shm": "", "tcp,^shm": "tcp", "^tcp,^shm": "shm",
		"tcp;ofi_rxm": "tcp", "tcp ; rxm": "tcp", "sockets": "tcp", "net;ofi_rxm": "tcp",
		"^tcp;ofi_rxm": "shm tcp", "^ofi_rxm": "shm tcp", "^sockets": "shm tcp", "^verbs,psm3": "shm tcp",
		"bogus,tcp": "tcp", "verbs;ofi_rxm,shm": "shm", "ofi_rxm": "", "tcp;shm": "", "tc": "", ",": "",
	} {
		assert.Equal(t, want, namesWhere(t, Config{Provider: list}, isSelected), "%q", list)
	}
}

func TestOwnProvidersAreSelectedLikeBuiltIns(t *testing.T) {
	own := []provider.Provider{unpluggedProvider("net"), unpluggedProvider("shm")}
	for list, want := range map[string]string{"": "shm tcp net", "net": "net", "^net": "shm tcp"} {
		assert.Equal(t, want, namesWhere(t, Config{Provider: list, Providers: own}, isSelected), "%q", list)
	}
	assert.Equal(t, "shm net", namesWhere(t, Config{Providers: own}, func(c choice) bool {
		_, ours := c.Provider.(unpluggedProvider)
		return ours
	}))
}

func TestAProviderWithSettingsIsRequired(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{Provider: "shm,tcp", ShmDisableCMA: true}, ""},
		{Config{ShmDir: "/run"}, "shm"},
		{Config{Listen: ":1", Key: "k"}, "tcp"},
		{Config{TCPInterface: "lo"}, "tcp"},
		{Config{TCPPortHigh: 2000}, "tcp"},
		{Config{Rails: []string{"lo"}}, "tcp"},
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
