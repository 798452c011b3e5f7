package fabric_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
)

func openOnLoopback(t *testing.T, config fabric.Config) *fabric.Endpoint {
	config.TCPInterface = "lo"
	e, err := fabric.Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { e.Close() })
	return e
}

func freeHostPort(t *testing.T) (string, fabric.Addr) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	addr, err := fabric.ParseAddr(l.Addr().String())
	require.NoError(t, err)
	return l.Addr().String(), addr
}

type lockedText struct {
	sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

func TestAKeyChangesWithNoOutage(t *testing.T) {
	at, addr := freeHostPort(t)
	server := openOnLoopback(t, fabric.Config{Listen: at, Key: "first"})
	connect := func(key, old string) error {
		_, err := openOnLoopback(t, fabric.Config{Key: key, OldKey: old}).Connect(t.Context(), addr)
		return err
	}
	assert.NoError(t, connect("second", "first"), "a client that changed before the server")
	require.NoError(t, server.SetKey("second", time.Hour))
	assert.NoError(t, connect("first", ""))
	assert.NoError(t, connect("second", ""))
	assert.ErrorIs(t, connect("third", "fourth"), fabric.ErrAuth)

	require.NoError(t, server.SetKey("second", 0))
	require.NoError(t, server.SetKey("second", time.Hour)) // as a reload of settings does
	assert.ErrorIs(t, connect("first", ""), fabric.ErrAuth)
	assert.NoError(t, connect("second", ""))
	assert.ErrorContains(t, server.SetKey("", 0), "empty")
}

func TestWrongKeysAreLoggedWithTheirAddressAtABoundedRate(t *testing.T) {
	var log lockedText
	at, addr := freeHostPort(t)
	start := time.Now()
	server := openOnLoopback(t, fabric.Config{Listen: at, Key: "right", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	client := openOnLoopback(t, fabric.Config{Key: "wrong"})
	for range 200 {
		_, err := client.Connect(t.Context(), addr)
		require.ErrorIs(t, err, fabric.ErrAuth)
	}
	require.NoError(t, server.Close())
	assert.Regexp(t, `wrong secret or key.* from=127\.0\.0\.1:\d+`, log.text.String())
	assert.LessOrEqual(t, strings.Count(log.text.String(), "wrong secret"), 11+int(time.Since(start).Seconds()))
}

func TestInvitationsAdmitOnlyThoseWhoAreAccepted(t *testing.T) {
	for _, name := range []string{"shm", "tcp"} {
		var ends [3]*fabric.Endpoint
		var invitations [3]*fabric.Invitation
		for i := range ends {
			ends[i] = openOnLoopback(t, fabric.Config{Provider: name})
			invitations[i] = ends[i].Invite()
		}
		accept := func(i, other int) fabric.Addr {
			addrs, err := invitations[i].Accept(fmt.Sprintf(" %q\r\n", invitations[other].Text()))
			require.NoError(t, err)
			return addrs[0]
		}
		early, watchers := accept(0, 1), accept(2, 1)
		brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err := ends[0].Connect(brief, early)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded, "it waits for the other's Accept")

		accept(1, 0)
		_, err = ends[1].Invite().Accept(ends[0].Invite().Text()) // which takes nothing from the first
		require.NoError(t, err)
		peer, err := ends[0].Connect(t.Context(), early)
		require.NoError(t, err)
		assert.Equal(t, ends[1].Addr(), peer.Addr())
		_, err = ends[0].Connect(t.Context(), early)
		assert.NoError(t, err, "the address goes on working")
		_, err = ends[2].Connect(t.Context(), watchers)
		assert.ErrorIs(t, err, fabric.ErrAuth)
		_, err = ends[2].Connect(t.Context(), early)
		assert.ErrorIs(t, err, fabric.ErrAuth, "even with the pair's own secret")

		_, err = invitations[0].Accept()
		assert.ErrorContains(t, err, "already")
		_, err = ends[0].Invite().Accept(ends[1].Addr().Token())
		assert.ErrorContains(t, err, "no invitation")
	}
}

func TestRequiringSealingRefusesAProviderThatCannot(t *testing.T) {
	for _, modes := range [][2]string{{"require", "on"}, {"off", "require"}} {
		var log lockedText
		network := []provider.Provider{fabrictest.NewMemory(fabrictest.MemoryOptions{})}
		caller := openOnLoopback(t, fabric.Config{Providers: network, Provider: "memory", NodeID: "a", Encrypt: modes[0]})
		callee := openOnLoopback(t, fabric.Config{
			Providers: network, Provider: "memory", NodeID: "b", Encrypt: modes[1], Logger: slog.New(slog.NewTextHandler(&log, nil)),
		})
		start := time.Now()
		_, err := caller.Connect(t.Context(), callee.Addr())
		assert.ErrorContains(t, err, "WEFT_ENCRYPT=require")
		assert.Less(t, time.Since(start), 10*time.Second, "it waited for the peer timeout")
		require.NoError(t, callee.Close())
		assert.Contains(t, log.text.String(), "WEFT_ENCRYPT=require")
	}
}
