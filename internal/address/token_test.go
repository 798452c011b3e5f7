package address

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

var sample = Address{ID: provider.ID{1, 2, 3, 4}, Node: provider.ID{5}, Secret: Secret{6, 7, 8}, Rails: []Rail{
	{"shm", provider.Rail{Device: "memory", Addr: "\x00\xff", Scope: provider.Node}},
	{"tcp", provider.Rail{Device: "eth0", Addr: "abc", Subnet: netip.MustParsePrefix("2001:db8::1/64"), Far: true}},
}}

func TestTokenSurvivesHowPeopleCopyIt(t *testing.T) {
	token := sample.Token()
	for _, text := range []string{token, token + "\r\n", "  " + token + "\t", `"` + token + `"`, "\ufeff'" + token + "'\n"} {
		target, err := Parse(text)
		require.NoError(t, err)
		assert.Equal(t, Target{Address: sample}, target)
	}
}

func TestDamagedTokensAreRefusedWithoutBeingShown(t *testing.T) {
	token := sample.Token()
	for i := range len(token) {
		other := "A"
		if token[i] == 'A' {
			other = "B"
		}
		for _, text := range []string{token[:i], token[i+1:], token[:i] + other + token[i+1:]} {
			_, err := Parse(text)
			require.Error(t, err, text)
			assert.NotContains(t, err.Error(), token[50:58])
		}
	}
}

func TestHostAndPort(t *testing.T) {
	for _, text := range []string{"node-7.example:7000", "10.0.0.1:1", "[::1]:65535", "weft1:7000"} {
		target, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, text, target.Token())
	}
}

func TestErrorsNameTheMend(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "empty",
		"host":                           "neither a token",
		"::1:80":                         "brackets",
		"host:0":                         "1 to 65535",
		"host:http":                      "1 to 65535",
		":80":                            "host name or an IP address",
		"a b\nc:80":                      "host name or an IP address",
		"weft1:abc":                      "damaged",
		"weft2" + sample.Token()[5:]:     "upgrade",
		strings.Repeat("x", maxText+100): "none is over",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestFitLeavesOutWhatACardCannotHold(t *testing.T) {
	rails := []Rail{{"tcp", provider.Rail{Device: "bad\nname"}}}
	for range 2 * MaxRails {
		rails = append(rails, Rail{"tcp", provider.Rail{Device: strings.Repeat("d", 32), Addr: strings.Repeat("a", 64)}})
	}
	kept, left := Fit(rails)
	assert.Len(t, left, len(rails)-len(kept))
	assert.NotContains(t, kept, rails[0])
	target, err := Parse(Address{Rails: kept}.Token())
	require.NoError(t, err)
	assert.Equal(t, kept, target.Address.Rails)
}

func FuzzParse(f *testing.F) {
	f.Add(sample.Token())
	f.Add("[fe80::1%eth0]:80")
	f.Fuzz(func(t *testing.T, text string) {
		if target, err := Parse(text); err == nil {
			again, err := Parse(target.Token())
			require.NoError(t, err)
			require.Equal(t, target, again)
		}
	})
}

func TestTheLimitsOnLength(t *testing.T) {
	host := strings.Repeat("h", maxHost)
	target, err := Parse(host + ":1")
	require.NoError(t, err)
	assert.Equal(t, host, target.Host)
	for _, text := range []string{host + "h:1", "[fe80::1%" + host[len("fe80::1"):] + "]:1"} {
		_, err = Parse(text)
		assert.EqualError(t, err, "the address's host is 254 bytes long, and none is over 253")
	}

	// These fill an address to the byte.
	rails := slices.Repeat([]Rail{{"tcp", provider.Rail{Device: strings.Repeat("d", 28), Addr: strings.Repeat("a", 63)}}}, 30)
	require.Len(t, AppendRails(nil, rails), 1+maxRailBytes)
	kept, left := Fit(append(rails, Rail{Provider: "tcp"}))
	require.Len(t, kept, 30)
	require.Len(t, left, 1)
	longest := Address{Rails: kept}.Token()
	assert.Len(t, longest, 4077)
	text := longest + strings.Repeat(" ", maxText-len(longest))
	target, err = Parse(text)
	require.NoError(t, err)
	assert.Equal(t, kept, target.Address.Rails)
	_, err = Parse(text + " ")
	assert.EqualError(t, err, "the address is 8193 bytes long, and none is over 8192")
}
