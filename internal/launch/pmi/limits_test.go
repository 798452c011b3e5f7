package pmi

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// padded is a line of this many bytes with its newline, whose last field fills it.
func padded(start string, size int) string {
	return start + strings.Repeat("x", size-len(start)-1) + "\n"
}

func repliesTo(requests string) string {
	var replies bytes.Buffer
	NewServer(1, "", func(int, int) {}).Serve(0, struct {
		io.Reader
		io.Writer
	}{strings.NewReader(requests), &replies})
	return replies.String()
}

func TestTheServersLimitOnALine(t *testing.T) {
	const put = "cmd=put key=k value="
	assert.Equal(t, "cmd=put_result rc=0\n", repliesTo(padded(put, maxLine)))
	assert.Equal(t, "cmd=unknown rc=1 msg=line_over_65536_bytes\n", repliesTo(padded(put, maxLine+1)))
}

func TestTheClientsLimitOnALine(t *testing.T) {
	lookUp := func(size int) (string, error) {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		go func() {
			newScanner(ours).Scan()
			_, _ = io.WriteString(ours, padded("port=", size)) // the client may stop reading
		}()
		return newClient(theirs).Lookup(t.Context(), "name")
	}
	value, err := lookUp(maxLine)
	require.NoError(t, err)
	assert.Len(t, value, maxLine-len("port=\n"))
	_, err = lookUp(maxLine + 1)
	assert.EqualError(t, err, "a line from the launcher is over the limit of 65536 bytes")
}

func TestTheLimitOnAValue(t *testing.T) {
	s := NewServer(1, "", nil)
	c := clientsOf(t, s)[0]
	longest := strings.Repeat("v", maxLine)
	require.NoError(t, c.Put(t.Context(), longest))
	value, err := c.Get(t.Context(), 0)
	require.NoError(t, err)
	assert.Equal(t, longest, value)
	assert.ErrorIs(t, c.Put(t.Context(), longest+"v"), errTooLong)

	last := keyOf(0, maxLine/pieceSize-1)
	s.update(func() { s.values[last] += "v" })
	_, err = c.Get(t.Context(), 0)
	assert.ErrorIs(t, err, errTooLong)
}

func TestAMissHasNoEmptyField(t *testing.T) {
	assert.Equal(t, "cmd=get_result rc=1 msg=failure\ncmd=lookup_result rc=1 msg=failure\n",
		repliesTo("cmd=get key=absent\ncmd=lookup_name service=absent\n"))
}
