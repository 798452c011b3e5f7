package address

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

func addressAt(ips ...string) Address {
	a := Address{Secret: Secret{1, 2, 3}, Node: provider.ID{9, 8, 7, 6, 5}}
	a.ID = a.Secret.ID()
	for i, text := range append([]string{"127.0.0.1"}, ips...) {
		ip := netip.MustParseAddr(text)
		rail := provider.Rail{Device: fmt.Sprint("eth", i), Addr: EncodeSocket(netip.AddrPortFrom(ip, 7000)), Subnet: netip.PrefixFrom(ip, 8)}
		if i == 0 {
			rail.Scope = provider.Loopback
		}
		a.Rails = append(a.Rails, Rail{TCP, rail})
	}
	return a
}

func TestAShortAddressKeepsWhatFits(t *testing.T) {
	for want, ips := range map[string][]string{
		"[127.0.0.1:7000]": nil,
		"[127.0.0.1:7000 10.0.0.1:7000 10.0.1.1:7000]":               {"10.0.0.1", "fe80::1", "10.0.1.1"},
		"[127.0.0.1:7000 [fd00::1]:7000 [fd01::1]:7000]":             {"fd00::1", "fd01::1", "10.0.0.1"},
		"[127.0.0.1:7000 [fd00::1]:7000 10.0.0.1:7000 1.1.1.1:7000]": {"10.0.0.1", "fd00::1", "fd01::1", "1.1.1.1"},
	} {
		a := addressAt(ips...)
		short, err := a.Shorten("key")
		require.NoError(t, err)
		got, err := short.Expand("key", a.Node)
		require.NoError(t, err)
		assert.True(t, got.ID == a.ID && got.Secret == a.Secret && got.Node == a.Node)
		var sockets []netip.AddrPort
		for _, rail := range got.Rails {
			at, _ := DecodeSocket(rail.Addr)
			sockets = append(sockets, at)
		}
		assert.Equal(t, want, fmt.Sprint(sockets))
	}
}

func TestAShortAddressNeedsItsKey(t *testing.T) {
	a := addressAt("10.0.0.1")
	short, err := a.Shorten("key")
	require.NoError(t, err)
	assert.False(t, bytes.Contains(short[:], a.Secret[:]))
	for _, other := range []string{"", "another"} {
		_, err = short.Expand(other, a.Node)
		assert.ErrorContains(t, err, "another WEFT_KEY")
	}
	elsewhere, err := short.Expand("key", provider.ID{1})
	require.NoError(t, err)
	assert.NotEqual(t, provider.ID{1}, elsewhere.Node)
}

// withRDMA adds eight rails, whose GIDs differ in the last byte.
func withRDMA(a Address, name, gid string, lid byte, hasIP bool) Address {
	for i := range byte(8) {
		value := netip.MustParseAddr(gid).As16()
		value[15] += i
		addr := slices.Concat([]byte{1}, a.ID[:8], value[:], []byte{i, 0x7f, 0, 0})
		if name == "verbs" {
			addr[0], addr[len(addr)-2] = 2, 0xff
			addr = append(addr, lid, lid)
		}
		rail := provider.Rail{Device: fmt.Sprint("hca", i), Addr: string(addr)}
		if hasIP {
			rail.Subnet = netip.PrefixFrom(netip.AddrFrom16(value).Unmap(), 24)
		}
		a.Rails = append(a.Rails, Rail{name, rail})
	}
	return a
}

func TestAShortAddressWithoutTCPKeepsTheRDMARailsThatFit(t *testing.T) {
	for _, c := range []struct {
		provider, gid string
		lid           byte
		hasIP         bool
		fit           int
	}{
		{"verbs", "::ffff:10.0.0.1", 0, true, 4},
		{"verbs", "fe80::1:2:3:4", 0, true, 2},
		{"verbs", "fd00::1", 0, true, 1},
		{"verbs", "fe80::1:2:3:4", 7, false, 2},
		{"verbs", "fec0::1:2:3:4", 7, false, 1},
		{"efa", "fe80::1:2:3:4", 0, false, 3},
	} {
		alone := addressAt()
		alone.Rails = nil
		for _, base := range []Address{alone, addressAt()} {
			a := withRDMA(base, c.provider, c.gid, c.lid, c.hasIP)
			short, err := a.Shorten("key")
			require.NoError(t, err)
			got, err := short.Expand("key", a.Node)
			require.NoError(t, err)
			assert.Len(t, got.RailsOf(TCP), len(base.Rails), "loopback")
			require.Len(t, got.RailsOf(c.provider), c.fit, "%+v", c)
			for i, seed := range got.RailsOf(c.provider) {
				want := a.RailsOf(c.provider)[i]
				assert.Equal(t, want.Addr, seed.Addr)
				assert.Equal(t, want.Subnet.Addr(), seed.Subnet.Addr())
			}
		}
	}
}

func TestAShortAddressRefusesAProviderThatItCannotHold(t *testing.T) {
	_, err := Address{Rails: []Rail{{"own", provider.Rail{Device: "nic", Addr: "somewhere"}}}}.Shorten("")
	assert.ErrorContains(t, err, "WEFT_PROVIDER")
}

func FuzzShort(f *testing.F) {
	seeds, _ := withRDMA(addressAt(), "verbs", "fe80::1", 7, false).Shorten("")
	f.Add(seeds[:])
	seed, _ := addressAt("10.0.0.1", "fd00::1").Shorten("")
	f.Add(seed[:])
	f.Fuzz(func(t *testing.T, data []byte) {
		var short Short
		copy(short[:], data)
		if a, err := short.Expand("", provider.ID{}); err == nil {
			_, err = Parse(a.Token())
			require.NoError(t, err)
		}
	})
}
