package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/launch/namedir"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

const peerTimeout = 10 * time.Second

// closePort leaves a closed port's token in a file, and then exits or stays.
var closePort = newPart("close a port", func(_ context.Context, world *job.Group, args []string) error {
	file, then := args[0], args[1]
	port := world.OpenPort()
	if then != "die" {
		port.Close()
	}
	err := errors.Join(os.WriteFile(file+".new", []byte(port.Token()), 0o600), os.Rename(file+".new", file))
	switch then {
	case "die":
		die()
	case "stay":
		time.Sleep(lab.Patience)
	}
	return err
})

var connectToClosedPort = newPart("connect to a closed port", func(ctx context.Context, world *job.Group, args []string) error {
	token, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	inTime, cancel := context.WithTimeout(ctx, peerTimeout+2*time.Second)
	defer cancel()
	_, err = world.ConnectPort(inTime, string(token))
	if err := expect(err, job.ErrPortClosed); err != nil {
		return err
	}
	fmt.Println("refused")
	return world.Barrier(ctx)
})

func TestAllThreeRanksHearOfAClosedPort(t *testing.T) { onEachMedium(t, testClosedPort) }

func testClosedPort(t *testing.T, j jobtest.Job) {
	j.Env = append(j.Env, fmt.Sprint("WEFT_PEER_TIMEOUT=", peerTimeout))
	servers, clients := j, j
	servers.Ranks, clients.Ranks, clients.FirstHost = 1, 3, 1
	for _, then := range []string{"stay", "exit", "die"} {
		file := filepath.Join(t.TempDir(), "port")
		server := servers.Start(t, closePort, file, then)
		lab.Await(t, "the port is written", func() bool { _, err := os.Stat(file); return err == nil })
		switch then {
		case "exit":
			server.Lines()
		case "die":
			linesAfterKill(t, server)
		}
		assert.Equal(t, slices.Repeat([]string{"refused"}, 3), clients.Run(t, connectToClosedPort, file), then)
	}
}

var meet = newPart("meet", func(ctx context.Context, world *job.Group, args []string) error {
	join := world.Connect
	if args[0] == "accept" {
		join = world.Accept
	}
	other, err := join(ctx, "service")
	if errors.Is(err, job.ErrNameInUse) {
		fmt.Println("in use")
		return nil
	} else if err != nil {
		return err
	}
	fmt.Println("met", other.Size())
	return other.Barrier(ctx)
})

func TestNameOfAKilledJobIsReplaced(t *testing.T) { onEachMedium(t, testStaleName) }

func testStaleName(t *testing.T, j jobtest.Job) {
	dir := namedir.Dir(t.TempDir())
	j.Env = append(j.Env, "WEFT_NAME_DIR="+dir.Path())
	servers, clients := j, j
	servers.Ranks, clients.Ranks, clients.FirstHost = 2, 1, 1
	lookup := func() namedir.Entry {
		entry, err := dir.Lookup("service")
		require.NoError(t, err)
		return entry
	}

	first := servers.Start(t, meet, "accept")
	lab.Await(t, "the name is published", func() bool { return lookup().Held })
	assert.Equal(t, []string{"in use", "in use"}, servers.Run(t, meet, "accept"))
	first.Kill()
	require.NotEmpty(t, lookup().Value, "the file should be left behind")

	client := clients.Start(t, meet, "connect")
	assert.Equal(t, []string{"met 1", "met 1"}, servers.Run(t, meet, "accept"))
	assert.Equal(t, []string{"met 2"}, client.Lines())
	assert.Zero(t, lookup())
}

// meetWithNoDirectory gives each rank a default name directory of its own.
var meetWithNoDirectory = newPart("meet with no directory", func(ctx context.Context, world *job.Group, args []string) error {
	if err := os.Setenv("TMPDIR", args[world.Rank()]); err != nil {
		return err
	}
	return parts[meet](ctx, world.Self(), []string{"accept", "connect"}[world.Rank():])
})

func TestRanksOfOneJobMeetThroughTheirLauncher(t *testing.T) {
	assert.Equal(t, []string{"met 1", "met 1"}, jobtest.Job{Ranks: 2}.Run(t, meetWithNoDirectory, t.TempDir(), t.TempDir()))
}
