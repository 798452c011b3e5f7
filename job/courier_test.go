package job

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

// A notice that another member's prompts may come just before the endpoint closes.
func TestNoticeThatComesTooLateIsNotReportedAsLost(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	board := worlds[0].process.board
	require.NoError(t, board.courier.close())
	peer, err := worlds[0].Peer(1)
	require.NoError(t, err)

	board.send(peer, notice{Kind: noticeShut})
	assert.ErrorIs(t, board.ping(ctx, peer), fabric.ErrClosed)
	assert.NoError(t, worlds[0].Close())
	assert.Zero(t, worlds[0].Endpoint().Stats().MessagesSent)
}
