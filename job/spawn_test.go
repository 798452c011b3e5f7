package job

import (
	"context"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSpawnTriesNothingOnceItsContextHasEnded(t *testing.T) {
	ctx, ranks := patient(t), startJob(t, 2)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	allFail(t, ranks, context.Canceled, func(g *Group) error {
		_, err := g.Spawn(cancelled, Command{Count: 1, Program: "weft-no-such-program"})
		return err
	})
	allSucceed(t, ranks, barrierIn(ctx))
}

func TestSpawnNamesAMissingDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	_, err := startJob(t, 1)[0].Spawn(patient(t), Command{Count: 1, Program: "true", Dir: dir})
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, dir)
}
