package address

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

func TestAnInvitationShowsNoSecret(t *testing.T) {
	self := Address{ID: provider.ID{1}, Secret: Secret([]byte("a sample secret!"))}
	for _, part := range strings.Split(NewInvitation(self).Text(), ":") {
		decoded, _ := base64.RawURLEncoding.DecodeString(part)
		require.NotContains(t, string(decoded), "a sample secret!")
	}
}

func TestADamagedInvitationIsRefused(t *testing.T) {
	ours, text := NewInvitation(Address{ID: provider.ID{1}}), NewInvitation(Address{ID: provider.ID{2}}).Text()
	for i := range text {
		damaged := []byte(text)
		damaged[i] ^= 4
		_, err := ours.Open(string(damaged))
		require.ErrorIs(t, err, errBadInvitation, "byte %d", i)
	}
}

func FuzzInvitation(f *testing.F) {
	ours := NewInvitation(Address{ID: provider.ID{1}})
	f.Add(NewInvitation(Address{ID: provider.ID{2}}).Text())
	f.Fuzz(func(t *testing.T, text string) {
		if addr, err := ours.Open(text); err == nil {
			require.NotZero(t, addr.Secret)
		}
	})
}
