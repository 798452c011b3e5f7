package job

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func connectingAt(ctx context.Context, token string) joiner {
	return func(g *Group) (*Group, error) { return g.ConnectPort(ctx, token) }
}

func acceptingAt(ctx context.Context, port *Port) joiner {
	return func(g *Group) (*Group, error) { return g.AcceptPort(ctx, port) }
}

func TestPortNeedsNoDirectory(t *testing.T) {
	t.Parallel()
	ctx, nowhere := patient(t), namesIn("/dev/null/names")
	servers, clients := startJob(t, 2, nowhere), startJob(t, 3, nowhere)
	port := servers[0].OpenPort()
	connected := background(t, clients, connectingAt(ctx, " \""+port.Token()+"\"\r\n"))
	awaitQueue(t, servers[0], 1)
	sleep(ctx, 2*pollInterval) // an open port keeps its client through its queries
	both := slices.Concat(background(t, servers, acceptingAt(ctx, port))(), connected())

	port.Close()
	allSucceed(t, both, barrierIn(ctx))
	allFail(t, servers, ErrPortClosed, acceptingAt(ctx, port).err)
	assert.ErrorContains(t, acceptingAt(ctx, nil).err(servers[0].Self()), "a port that it has opened")
	assert.ErrorContains(t, acceptingAt(ctx, port).err(servers[1].Self()), "a port that it has opened")
}

func TestClosingAPortEndsThoseWhoWaitThere(t *testing.T) {
	t.Parallel()
	ctx, ranks := patient(t), startJob(t, 2)
	queued, awaited := ranks[0].OpenPort(), ranks[0].OpenPort()
	ended := make(chan error)
	go func() { ended <- connectingAt(ctx, queued.Token()).err(ranks[1].Self()) }()
	go func() { ended <- acceptingAt(ctx, awaited).err(ranks[0].Self()) }()
	awaitQueue(t, ranks[0], 1)
	queued.Close()
	awaited.Close()
	assert.ErrorIs(t, <-ended, ErrPortClosed)
	assert.ErrorIs(t, <-ended, ErrPortClosed)
}

func FuzzParsePort(f *testing.F) {
	f.Add(portPrefix + "1:" + portCheck(1) + ":localhost:1")
	f.Fuzz(func(t *testing.T, token string) {
		if id, _, err := parsePort(token); err == nil {
			assert.Contains(t, token, portCheck(id))
		}
	})
}

func TestPortTokensStaySecretAndAreChecked(t *testing.T) {
	ctx, g := patient(t), startJob(t, 1)[0]
	port := g.OpenPort()
	token, address := port.Token(), g.Endpoint().Addr().Token()
	secretPart := address[20 : len(address)-8]
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %+v", port, port, port, g), secretPart)

	for _, bad := range []string{"", address, token[:len(token)-3], token[:len(portPrefix)], strings.Replace(token, portPrefix, portPrefix+"0:", 1)} {
		err := connectingAt(ctx, bad).err(g)
		require.ErrorContains(t, err, "Port.Token")
		assert.NotContains(t, err.Error(), secretPart)
	}
}
