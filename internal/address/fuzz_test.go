package address

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

// FuzzCard gives each input a true checksum, which FuzzParse would never guess.
func FuzzCard(f *testing.F) {
	f.Add(sample.Append(nil))
	f.Add(Address{}.Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		fuzztest.LimitAllocation(t, 16*len(b))
		b = binary.LittleEndian.AppendUint32(b[:len(b):len(b)], crc32.ChecksumIEEE(b))
		token := tokenPrefix + base64.RawURLEncoding.EncodeToString(b)
		target, err := Parse(token)
		if err != nil || target.Host != "" {
			return
		}
		again, err := Parse(target.Token())
		require.NoError(t, err)
		require.Equal(t, target, again)
		require.Equal(t, Identity(token), Identity(Address{ID: target.Address.ID}.Token()))
		require.True(t, HoldsSecret(token) && !HoldsSecret(target.String()))
		require.LessOrEqual(t, len(target.Address.Rails), MaxRails)
		for _, rail := range target.Address.Rails {
			require.NotContains(t, rail.Provider+rail.Device, "\n")
		}
	})
}

// FuzzHostPort checks that an accepted address is what Addr.Token promises: one word of ASCII.
func FuzzHostPort(f *testing.F) {
	f.Add("node-7.example:7000")
	f.Add("[fe80::1%eth0]:80")
	f.Add("[fe80::1%a b]:80")
	f.Add("[fe80::1%é]:80")
	f.Fuzz(func(t *testing.T, text string) {
		target, err := Parse(text)
		if err != nil {
			require.True(t, printable(err.Error()))
			return
		}
		for _, c := range []byte(target.Token()) {
			require.True(t, c > ' ' && c <= '~', "%q", target.Token())
		}
		require.Equal(t, target.Host == "", target.Port == 0)
	})
}
