package job

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/launcher"
)

func TestNamePastTheLimitIsRefusedOnEveryRank(t *testing.T) {
	ctx, dir := patient(t), t.TempDir()
	ranks := startJob(t, 3, namesIn(dir))
	for _, length := range []int{maxName + 1, 1 << 20} {
		name := strings.Repeat("n", length)
		for _, join := range []joiner{accepting(ctx, name), connecting(ctx, name)} {
			for _, err := range outcomes(ranks, join.err) {
				require.ErrorContains(t, err, fmt.Sprintf("the name has %d bytes, and may have 4096", length))
				assert.ErrorIs(t, err, fabric.ErrLimit)
				assert.Less(t, len(err.Error()), 256, "the name is not quoted whole")
			}
		}
	}
	allSucceed(t, ranks, barrierIn(ctx))
	files, _ := os.ReadDir(dir)
	assert.Empty(t, files)
}

func TestJobPastTheLimitIsRefused(t *testing.T) {
	ctx := patient(t)
	config := rendezvousConfigs(1)[0]
	config.Size = launcher.MaxSize + 1
	_, err := Join(ctx, config)
	assert.ErrorContains(t, err, "a job has from 1 to 65536 ranks, not 65537")

	_, err = startJob(t, 1)[0].Spawn(ctx, Command{Count: 4097, Program: "true"})
	assert.ErrorContains(t, err, "4096")
}

func TestSidePastTheLimitIsRefusedAtBothEnds(t *testing.T) {
	p := startJob(t, 1)[0].process
	side := func(size, tokenLength int) *Group {
		return p.newGroup(randomID(), newAddressTable(slices.Repeat([]string{strings.Repeat("t", tokenLength)}, size)), 0)
	}
	largest, tooMany := side(maxSide, 1), side(maxSide+1, 1)
	require.NoError(t, largest.checkSide())
	_, err := decodeSideInfo(largest.encodeSideInfo(1))
	require.NoError(t, err)

	assert.ErrorContains(t, tooMany.checkSide(), "65537 ranks, and one side may have 65536")
	_, err = decodeSideInfo(tooMany.encodeSideInfo(1))
	assert.ErrorIs(t, err, fabric.ErrProtocol)

	_, err = side(1, maxSideInfo).AcceptPort(patient(t), p.world.OpenPort())
	assert.ErrorContains(t, err, "one side's may take 67108864")
}

func TestFloodOfTokensIsRefusedBeforeItIsDecoded(t *testing.T) {
	text := []byte(`{"Version":1,"Tokens":[` + strings.Repeat(`"",`, 1<<20) + `""]}`)
	in, err := decodeSideInfo(text)
	assert.ErrorIs(t, err, fabric.ErrProtocol)
	assert.Zero(t, len(in.Tokens))
}
