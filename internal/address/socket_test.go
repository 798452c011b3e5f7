package address

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

// Address tokens hold these bytes, so they never change.
func TestSampleRailAddresses(t *testing.T) {
	for sample, text := range map[string]string{
		"\x1b\x58\x7f\x00\x00\x01": "127.0.0.1:7000",
		"\x1b\x58\x20\x01\x0d\xb8\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01": "[2001:db8::1]:7000",
	} {
		at, ok := DecodeSocket(sample)
		assert.True(t, ok)
		assert.Equal(t, text, at.String())
		assert.Equal(t, sample, EncodeSocket(netip.MustParseAddrPort(text)))
	}
}

func socketRail(device, subnet string, scope provider.Scope) Rail {
	prefix := netip.MustParsePrefix(subnet)
	return Rail{TCP, provider.Rail{Device: device, Addr: EncodeSocket(netip.AddrPortFrom(prefix.Addr(), 7)), Subnet: prefix, Scope: scope}}
}

func TestViaAddsEachAddressOnceAndAheadOfTheRest(t *testing.T) {
	own := []Rail{socketRail("lo", "127.0.0.1/8", provider.Loopback), socketRail("a", "10.0.0.1/24", provider.Network), socketRail("b", "10.1.0.1/24", provider.Network)}
	more, err := ResolveVia(t.Context(), []string{"198.18.0.1", " '198.18.0.1:7' ", "[fd00::1]", "fd00::1", "10.1.0.1", "10.0.0.1:8", "[::ffff:127.0.0.1]:9"})
	require.NoError(t, err)
	var got []string
	for _, rail := range Via(own, more) {
		at, _ := DecodeSocket(rail.Addr)
		got = append(got, fmt.Sprint(at, " ", rail.Kind))
	}
	assert.Equal(t, []string{"127.0.0.1:7 0", "198.18.0.1:7 4", "[fd00::1]:7 4", "10.1.0.1:7 0", "10.0.0.1:8 3", "127.0.0.1:9 4", "10.0.0.1:7 0"}, got)
	assert.Empty(t, Via(nil, more))
}

func TestViaErrorsNameTheMend(t *testing.T) {
	for text, want := range map[string]string{
		"":                "write host or host:port",
		"http://gateway":  "write host or host:port",
		"198.18.0.1/24":   "write host or host:port",
		"198.18.0.1:0":    "from 1 to 65535",
		"198.18.0.1:http": "from 1 to 65535",
		"0.0.0.0:7000":    "nobody can dial 0.0.0.0",
	} {
		_, err := ResolveVia(t.Context(), []string{text})
		assert.ErrorContains(t, err, want, text)
	}
	_, err := ResolveVia(t.Context(), make([]string, MaxVia+1))
	assert.ErrorContains(t, err, "at most 16")
}

func TestATokenKeepsOnlyTheKindsThatChangeHowToDial(t *testing.T) {
	for kind, want := range []provider.RailKind{provider.NIC, provider.NIC, provider.NIC, provider.Unbound, provider.Forwarded} {
		addr := Address{Rails: []Rail{{TCP, provider.Rail{Kind: provider.RailKind(kind), Far: true}}}}
		target, err := Parse(addr.Token())
		require.NoError(t, err)
		assert.Equal(t, provider.Rail{Kind: want, Far: true}, target.Address.Rails[0].Rail)
		assert.EqualValues(t, kind, addr.Rails[0].Kind)
	}
}

func TestFitLeavesRoomForEveryProvider(t *testing.T) {
	kept, _ := Fit(append(slices.Repeat([]Rail{{"verbs", provider.Rail{Addr: strings.Repeat("a", 64)}}}, 64), socketRail("a", "10.0.0.1/24", provider.Network)))
	assert.Equal(t, TCP, kept[len(kept)-1].Provider)
}

func FuzzSocket(f *testing.F) {
	f.Add(EncodeSocket(netip.MustParseAddrPort("127.0.0.1:7000")))
	f.Add(EncodeSocket(netip.MustParseAddrPort("[fe80::1%eth0]:1")))
	f.Fuzz(func(t *testing.T, addr string) {
		if at, ok := DecodeSocket(addr); ok {
			require.Equal(t, addr, EncodeSocket(at))
			require.True(t, isWord(at.String()))
		}
	})
}

// FuzzVia stops short of resolving, which would ask a name server.
func FuzzVia(f *testing.F) {
	for _, seed := range []string{"", "gateway", "198.18.0.1:7000", "fd00::1", "[fe80::1%eth0]:1", "a\nb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if target, err := parseVia(text); err == nil {
			require.True(t, target.Host != "" && len(target.Host) <= maxHost && isWord(target.Host))
		}
	})
}
