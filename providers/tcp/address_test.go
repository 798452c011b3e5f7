package tcp

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListenAtAnIPAddress(t *testing.T) {
	anywhere := netip.AddrPortFrom(netip.Addr{}, 7)
	for text, want := range map[string]netip.AddrPort{
		"": {}, ":7": anywhere, "0.0.0.0:7": anywhere, "[::]:7": anywhere, "[::ffff:0.0.0.0]:7": anywhere,
		"[::ffff:127.0.0.1]:7": netip.MustParseAddrPort("127.0.0.1:7"),
		"[::1]:65535":          netip.MustParseAddrPort("[::1]:65535"),
	} {
		got, err := resolveListen(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestListenErrorsNameTheMend(t *testing.T) {
	longest := strings.Repeat("h", maxHost)
	host, _, err := parseListen(longest + ":7")
	require.NoError(t, err)
	assert.Equal(t, longest, host)
	for text, want := range map[string]string{
		"7000":             "want host:port",
		":65536":           "up to 65535",
		longest + "h:7":    "a host of 254 bytes: none is over 253",
		"[fe80::1%eth0]:7": "FI_TCP_IFACE",
	} {
		_, _, err := parseListen(text)
		assert.ErrorContains(t, err, want)
	}
}

// FuzzListen stops short of resolving, which would ask a name server.
func FuzzListen(f *testing.F) {
	for _, seed := range []string{"", ":7000", "node-7.example:0", "[::1]:65535", "[fe80::1%eth0]:1", "a\nb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		host, port, err := parseListen(text)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			require.Less(t, len(err.Error()), 4000)
			require.Empty(t, host)
			return
		}
		require.LessOrEqual(t, len(host), maxHost)
		sameHost, samePort, err := parseListen(net.JoinHostPort(host, strconv.Itoa(int(port))))
		require.NoError(t, err)
		require.True(t, sameHost == host && samePort == port)
	})
}
