package job

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTokenInTheWrongPlaceIsNotQuoted(t *testing.T) {
	g := startJob(t, 1, namesIn(t.TempDir()))[0]
	address := g.Endpoint().Addr().Token()
	for _, token := range []string{address, g.OpenPort().Token()} {
		brief, cancel := context.WithTimeout(patient(t), 10*time.Millisecond)
		_, asName := g.Connect(brief, token)
		_, asRendezvous := Join(brief, Config{Rendezvous: token, Rank: new(1), Size: 2})
		cancel()
		for _, err := range []error{asName, asRendezvous} {
			require.Error(t, err)
			assert.NotContains(t, err.Error(), address[:32])
		}
	}
}
