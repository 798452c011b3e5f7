package pmi

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func clientsOf(t *testing.T, s *Server) []*Client {
	var clients []*Client
	for rank := range s.size {
		ours, theirs := net.Pipe()
		t.Cleanup(func() { ours.Close() })
		go s.Serve(rank, ours)
		c, err := newClient(theirs).init(t.Context())
		require.NoError(t, err)
		c.rank = rank
		clients = append(clients, c)
	}
	return clients
}

func TestValuesOfAnyLengthCrossAFence(t *testing.T) {
	lengths := []int{1, pieceSize - 1, pieceSize, pieceSize + 1, 10 * pieceSize}
	var ranks sync.WaitGroup
	for rank, c := range clientsOf(t, NewServer(len(lengths), "a parent\n", nil)) {
		ranks.Go(func() {
			assert.NoError(t, c.Put(t.Context(), strings.Repeat("v", lengths[rank])))
			assert.NoError(t, c.Fence(t.Context()))
			for other, length := range lengths {
				value, err := c.Get(t.Context(), other)
				assert.NoError(t, err)
				assert.Equal(t, strings.Repeat("v", length), value)
			}
			parent, err := c.Parent(t.Context())
			assert.NoError(t, err)
			assert.Equal(t, "a parent\n", parent)
			assert.NoError(t, c.Close(t.Context()))
		})
	}
	ranks.Wait()
}

func TestAFenceNamesARankThatHasEnded(t *testing.T) {
	s := NewServer(3, "", nil)
	clients := clientsOf(t, s)
	early := make(chan error)
	go func() { early <- clients[0].Fence(t.Context()) }()
	s.Ended(1)
	assert.EqualError(t, <-early, "rank 1 ended without joining")
	assert.EqualError(t, clients[2].Fence(t.Context()), "rank 1 ended without joining")
}

func TestALateReplyGoesToNoOtherCall(t *testing.T) {
	ours, theirs := net.Pipe()
	c := newClient(theirs)
	impatient, giveUp := context.WithCancel(t.Context())
	gaveUp := make(chan struct{})
	go func() {
		defer ours.Close()
		requests := newScanner(ours)
		requests.Scan()
		giveUp()
		<-gaveUp
		reply(ours, "lookup_result port=first")
		requests.Scan()
		reply(ours, "lookup_result info=ok port=second")
	}()
	_, err := c.Lookup(impatient, "a")
	require.ErrorIs(t, err, context.Canceled)
	close(gaveUp)
	value, err := c.Lookup(t.Context(), "b")
	require.NoError(t, err)
	assert.Equal(t, "second", value)
	_, err = c.Lookup(t.Context(), "c")
	assert.ErrorIs(t, err, errHungUp)
}

// A rank's child sees PMI_FD, but that number may now be a socket of its own.
func TestInheritLeavesThisProcessesOwnSocketsAlone(t *testing.T) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	require.NoError(t, err)
	defer unix.Close(fds[0])
	defer unix.Close(fds[1])
	_, err = Inherit(t.Context(), fds[0], 0, 2)
	assert.ErrorContains(t, err, "not a socket from the launcher")
	_, err = unix.Read(fds[1], make([]byte, 1))
	assert.Equal(t, unix.EAGAIN, err, "neither written to nor closed")
}

func FuzzServerAnswersInLines(f *testing.F) {
	f.Add("cmd=init pmi_version=2\ncmd=barrier_in\ncmd=get\ncmd=abort exitcode=x\n")
	f.Add("mcmd=spawn\nendcmd\n= ==\ncmd=put key=a value=\x00\ncmd=get key=a")
	f.Fuzz(func(t *testing.T, requests string) {
		for line := range strings.Lines(repliesTo(requests)) {
			assert.Contains(t, []string{"0", "1"}, parse(line)["rc"], line)
		}
	})
}

func TestIdentifyReadsEitherMPICH(t *testing.T) {
	for _, echo := range []string{"initack", "initack rc=0 size=6 rank=1 debug=0"} {
		ours, theirs := net.Pipe()
		go func() {
			defer ours.Close()
			newScanner(ours).Scan()
			for _, line := range []string{echo, "set size=6", "set rank=1", "set debug=0"} {
				reply(ours, line)
			}
		}()
		c := newClient(theirs)
		require.NoError(t, c.identify(t.Context(), 1))
		assert.Equal(t, []int{1, 6}, []int{c.Rank(), c.Size()})
	}
}
