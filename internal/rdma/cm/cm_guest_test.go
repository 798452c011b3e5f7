//go:build rdmavm

package cm

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyAPortThatNobodyHasIsNoListener(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	ours, err := Open()
	require.NoError(t, err)
	defer ours.Close()
	theirs, err := Open()
	require.NoError(t, err)
	port, err := theirs.Listen(false)
	require.NoError(t, err)

	rail := netip.MustParseAddr("198.18.0.1").As16()
	connect := func(name uint64) (*Link, error) {
		l := ours.NewLink(2, 1000)
		return l, l.Connect(ctx, Path{Local: rail, Remote: rail}, port, name, func(command func() error) error { return command() })
	}
	l, err := connect(9)
	require.ErrorContains(t, err, "event 8, with status 28", "the listener refuses a name that it lacks")
	l.Close()

	theirs.NewLink(3, 1001)
	l, err = connect(3)
	require.NoError(t, err)
	require.NoError(t, theirs.Close()) // as its process's end would
	l.Wait(ctx)
	require.NoError(t, ctx.Err())
	l.Close()
	l, err = connect(3)
	require.ErrorIs(t, err, ErrNoListener)
	l.Close()
}
