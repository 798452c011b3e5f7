package namedir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzFile checks that whatever a dead publisher left can be read and replaced.
func FuzzFile(f *testing.F) {
	f.Add(header+"old\n", "new")
	f.Add(magic+"2\n", "two\nlines\n")
	dir := Dir(f.TempDir())
	f.Fuzz(func(t *testing.T, left, value string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir.Path(), fileOf("name")), []byte(left), 0o600))
		entry, err := dir.Lookup("name")
		if len(left) > maxFile {
			require.ErrorIs(t, err, errTooLong)
			return
		}
		require.NoError(t, err)
		require.False(t, entry.Held)
		require.Less(t, len(entry.Value), maxFile)
		require.Contains(t, left, entry.Value)

		value = value[:min(len(value), maxValue)]
		p, err := dir.Publish("name", value, func(string) bool { return false })
		require.NoError(t, err)
		defer p.Withdraw()
		entry, err = dir.Lookup("name")
		require.NoError(t, err)
		require.Equal(t, Entry{Value: value, Held: true}, entry)
	})
}
