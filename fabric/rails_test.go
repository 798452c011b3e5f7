package fabric

import (
	"context"
	"errors"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

// fakeHosts stands in for the name server.
func fakeHosts(t *testing.T) lookupFunc {
	here, elsewhere := netip.MustParseAddr("::ffff:127.0.0.1"), netip.MustParseAddr("198.51.100.7")
	return func(ctx context.Context, _, host string) ([]netip.Addr, error) {
		_, bounded := ctx.Deadline()
		assert.True(t, bounded, "a lookup needs a deadline")
		assert.NotEqual(t, "lo", host, "an interface is not looked up")
		switch host {
		case "node1":
			return []netip.Addr{elsewhere, here}, nil
		case "node2":
			return []netip.Addr{elsewhere}, nil
		}
		return nil, errors.New("no such host")
	}
}

func TestRailsBecomeDevicesOrCanonicalAddresses(t *testing.T) {
	for list, want := range map[string][]string{
		"lo,10.0.0.1,lo": {"lo", "10.0.0.1"},
		"FD00:0::01,[fe80::1%lo],::ffff:10.0.0.2": {"fd00::1", "fe80::1", "10.0.0.2"},
		"fi_sockaddr_in://10.0.0.1:0":             {"10.0.0.1"},
		"fi_sockaddr://10.0.0.1":                  {"10.0.0.1"},
		"fi_sockaddr_in6://[fd00::1]:7471?qos=3":  {"fd00::1"},
		"node1,fi_sockaddr_in://node1:0":          {"127.0.0.1"},
	} {
		got, err := mustResolve(t, Config{}, environment{"WEFT_RAILS": list}).localRails(fakeHosts(t))
		require.NoError(t, err, "%q", list)
		assert.Equal(t, want, got, "%q", list)
	}
}

func TestBadRails(t *testing.T) {
	for list, want := range map[string]string{
		"lo,eht0":             `"eht0" is no interface, IP address or host name (no such host)`,
		"node2":               "not on this host",
		"fi_sockaddr_in://:0": "names no rail",
	} {
		_, err := mustResolve(t, Config{}, environment{"FI_OFI_MRAIL_ADDR": list}).localRails(fakeHosts(t))
		assert.ErrorContains(t, err, "FI_OFI_MRAIL_ADDR=")
		assert.ErrorContains(t, err, want)
	}
}

func TestAnUnknownRailMayBeAnOwnProvidersDevice(t *testing.T) {
	config := Config{Rails: []string{"own0"}, Providers: []provider.Provider{unpluggedProvider("own")}}
	got, err := mustResolve(t, config, nil).localRails(fakeHosts(t))
	require.NoError(t, err)
	assert.Equal(t, []string{"own0"}, got)
}
