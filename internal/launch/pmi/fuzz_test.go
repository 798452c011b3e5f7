package pmi

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

// FuzzClient has a launcher answer each request with the next paragraph, and then hang up.
// Every call returns, and nothing in a reply adds a line to a request or to an error.
func FuzzClient(f *testing.F) {
	f.Add("cmd=initack\nsize=2\nrank=1\ndebug=0\n\nrc=0\n\nkvsname=" + spawnedPrefix + "1\n\nrc=0\n\ncmd=barrier_out\n\n" +
		"value=a+\n\nvalue=b\n\nvalue=cGFyZW50\n\ninfo=fail\n\nport=p\n\nrc=0")
	f.Add("\n\n\n")
	f.Fuzz(func(t *testing.T, replies string) {
		fuzztest.LimitAllocation(t, 1<<20+1000*len(replies))
		ours, theirs := net.Pipe()
		var requests []string
		served := make(chan struct{})
		go func() {
			defer close(served)
			defer ours.Close()
			lines := newScanner(ours)
			for paragraph := range strings.SplitSeq(replies, "\n\n") {
				if !lines.Scan() {
					return
				}
				requests = append(requests, lines.Text())
				if !answers(lines.Text(), paragraph) {
					defer ours.Write([]byte(paragraph + "\n")) //nolint:errcheck // the client may have stopped reading
					return
				}
				_, _ = ours.Write([]byte(paragraph + "\n"))
			}
		}()
		c := newClient(theirs)
		go func() { // or else writing to a client that has given up would block
			<-c.closed
			theirs.Close()
		}()
		for _, err := range converse(t, c) {
			if err != nil {
				require.NotContains(t, err.Error(), "\n")
			}
		}
		theirs.Close()
		<-served
		for _, request := range requests {
			require.True(t, strings.HasPrefix(request, "cmd="), request)
		}
	})
}

// answers reports whether a paragraph is the lines that a request waits for, no more or less.
func answers(request, paragraph string) bool {
	lines, want := strings.Split(paragraph, "\n"), 1
	if strings.HasPrefix(request, "cmd=initack") {
		want = identityLines
	}
	for _, line := range lines {
		if (parse(line)["cmd"] == "barrier_out") != (request == "cmd=barrier_in") {
			return false
		}
	}
	return len(lines) == want
}

func converse(t *testing.T, c *Client) []error {
	ctx := t.Context()
	if err := c.identify(ctx, 1); err != nil {
		return []error{err}
	}
	require.True(t, c.Rank() >= 0 && c.Rank() < c.Size())
	if _, err := c.init(ctx); err != nil {
		return []error{err}
	}
	put, fence := c.Put(ctx, "value"), c.Fence(ctx)
	value, get := c.Get(ctx, 0)
	require.Less(t, len(value), 2*maxLine)
	_, parent := c.Parent(ctx)
	_, publish := c.Publish(ctx, "name", "value")
	_, lookup := c.Lookup(ctx, "name")
	return []error{put, fence, get, parent, publish, lookup, c.Close(ctx)}
}
