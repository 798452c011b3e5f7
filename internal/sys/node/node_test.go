package node

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

func TestEveryPartChangesTheIdentity(t *testing.T) {
	ids := map[provider.ID]bool{
		identity([]byte("a"), 1, 23):      true,
		identity([]byte("b"), 1, 23):      true,
		identity([]byte("a"), 2, 23):      true,
		identity([]byte("a"), 1, 24):      true,
		identity([]byte("a"), 12, 3):      true,
		Named("a"):                        true,
		Named("b"):                        true,
		Named("boot a device 1 inode 23"): true,
	}
	assert.Len(t, ids, 8)
}

func TestNamespaceIdentityIsTheKernelsAlone(t *testing.T) {
	bootID, err := os.ReadFile(bootIDFile)
	require.NoError(t, err)
	var namespace syscall.Stat_t
	require.NoError(t, syscall.Stat("/proc/self/ns/net", &namespace))

	id, err := OfNamespace()
	require.NoError(t, err)
	assert.Equal(t, identity(bootID, namespace.Dev, namespace.Ino), id)
}

func TestDirectoryIdentityFollowsTheDirectoryAndNotItsName(t *testing.T) {
	of := func(path string) provider.ID {
		id, err := OfDirectory(path)
		require.NoError(t, err)
		return id
	}
	dir, alias := t.TempDir(), filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(dir, alias))

	assert.Equal(t, of(dir), of(alias))
	assert.NotEqual(t, of(dir), of(t.TempDir()))
}

func TestDirectoryMustBeOne(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	_, err := OfDirectory(file)
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.WriteFile(file, nil, 0o600))
	_, err = OfDirectory(file)
	require.ErrorIs(t, err, syscall.ENOTDIR)
}
