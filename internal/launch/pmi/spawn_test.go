package pmi

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASpawnIsRefusedOnceWhateverItHolds(t *testing.T) {
	const program = "mcmd=spawn\nnprocs=1\nexecname=a.out\ntotspawns=2\nspawnssofar=%d\narg1=%s\nargcnt=1\nendcmd\n"
	requests := fmt.Sprintf(program, 1, "text with cmd=abort") + fmt.Sprintf(program, 2, "and endcmd") + "cmd=finalize\n"
	var replies strings.Builder
	NewServer(1, "", func(int, int) { t.Error("an argument was taken for a command") }).Serve(0, struct {
		io.Reader
		io.Writer
	}{strings.NewReader(requests), &replies})
	assert.Equal(t, "cmd=spawn_result rc=1 msg=not_supported\ncmd=finalize_ack rc=0\n", replies.String())
}
