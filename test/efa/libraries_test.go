//go:build efa

package efa

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// loadLibraries resolves every symbol, and returns the files that were mapped.
var loadLibraries = lab.NewRole("load the libraries", func(context.Context, *lab.Rank, lab.None) ([]string, error) {
	if err := rdma.LoadEFA(); err != nil {
		return nil, err
	}
	maps, err := os.ReadFile("/proc/self/maps")
	files := regexp.MustCompile(`/.*/lib(efa|ibverbs)\.so.*`).FindAllString(string(maps), -1)
	return slices.Compact(slices.Sorted(slices.Values(files))), err
})

func TestTheSystemsLibrariesHaveEverySymbol(t *testing.T) {
	t.Parallel()
	requireReal(t, "", "/usr/lib")
}

func TestCondaForgesLibrariesHaveEverySymbol(t *testing.T) {
	t.Parallel()
	prefix := os.Getenv("RDMA_CORE")
	require.NotEmpty(t, prefix, "set RDMA_CORE to a prefix that has conda-forge's rdma-core, or run scripts/test-efa")
	lib, err := filepath.EvalSymlinks(filepath.Join(prefix, "lib"))
	require.NoError(t, err)
	requireReal(t, lib, lib)
}

// Real files have their release in their names, and the stand-in's do not.
func requireReal(t *testing.T, path, under string) {
	p := lab.Loopback(t).With("LD_LIBRARY_PATH=" + path).Spawn()
	defer p.Exit()
	files := loadLibraries.Run(p, lab.None{})
	t.Log(files)
	require.Len(t, files, 2)
	for _, file := range files {
		assert.Regexp(t, "^"+regexp.QuoteMeta(under)+`.*\.so\.1\.\d+\.\d+\.\d+$`, file)
	}
}

func TestAnUnusableLibraryIsNamed(t *testing.T) {
	t.Parallel()
	for _, library := range []string{"libefa", "libibverbs"} {
		host := newNode(t, newNetwork(t, efatest.Gen2), 1)
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, library+".so.1"), nil, 0o644))
		broken := host.With("LD_LIBRARY_PATH=" + dir + ":" + os.Getenv("LD_LIBRARY_PATH"))
		assert.ErrorContains(t, openError(broken.With(onlyEFA)), "cannot load "+library)
		assert.NoError(t, openError(broken.With(byDefault)), "tcp is still there")
	}
}
