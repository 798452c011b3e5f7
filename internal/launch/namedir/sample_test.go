package namedir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// The file of format 1 for the name "ocean/model". It never changes.
const (
	sampleFile  = "4f9eddfc1bea267d9ff643120b9740a59968f8d2f30ef828483693c57515d6c0.name"
	sampleValue = "weft1:dGhlIGVuZHBvaW50LCBpZHRoZSBub2RlJ3MgaWRlbnRhIHNhbXBsZSBzZWNyZXQhAFTJiP0"
	sampleText  = "weft-name 1\n" + sampleValue + "\n"
)

func TestSampleFileIsRead(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, sampleFile)
	require.NoError(t, os.WriteFile(path, []byte(sampleText), 0o600))
	entry, err := Dir(dir).Lookup("ocean/model")
	require.NoError(t, err)
	assert.Equal(t, Entry{Value: sampleValue}, entry)

	// A live publisher locks the first byte.
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer f.Close()
	require.NoError(t, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1}))
	entry, err = Dir(dir).Lookup("ocean/model")
	require.NoError(t, err)
	assert.Equal(t, Entry{Value: sampleValue, Held: true}, entry)
}

func TestSampleFileIsWritten(t *testing.T) {
	dir := t.TempDir()
	published, err := Dir(dir).Publish("ocean/model", sampleValue, dead)
	require.NoError(t, err)
	defer published.Withdraw()
	text, err := os.ReadFile(filepath.Join(dir, sampleFile))
	require.NoError(t, err)
	assert.Equal(t, sampleText, string(text))
}
