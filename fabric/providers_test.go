package fabric

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

func TestProvidersCarryTheirSettings(t *testing.T) {
	open := func(config Config) error {
		config.Provider = "tcp"
		providers, err := Providers(config)
		require.NoError(t, err)
		require.Len(t, providers, 1)
		_, err = providers[0].Open(idleHost{}, provider.Options{Log: slog.New(slog.DiscardHandler)})
		return err
	}
	require.ErrorContains(t, open(Config{TCPInterface: "nosuch0"}), "nosuch0")
	require.ErrorContains(t, open(Config{TCPInterface: "lo", Rails: []string{"192.0.2.1"}}), "192.0.2.1")
}
