package namedir

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func dead(string) bool { return false }

func (d Dir) pathOf(name string) string { return filepath.Join(d.Path(), fileOf(name)) }

func lookup(t *testing.T, d Dir) Entry {
	entry, err := d.Lookup("name")
	require.NoError(t, err)
	return entry
}

func TestNameIsPrivateAndHeldUntilWithdrawn(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	var d Dir
	assert.Zero(t, lookup(t, d))
	p, err := d.Publish("name", "secret", dead)
	require.NoError(t, err)
	assert.Equal(t, Entry{"secret", true}, lookup(t, d))
	for path, mode := range map[string]fs.FileMode{d.Path(): 0o700, d.pathOf("name"): 0o600} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm())
	}
	_, err = d.Publish("name", "other", dead)
	assert.ErrorIs(t, err, ErrInUse)

	p.Withdraw()
	files, _ := os.ReadDir(d.Path())
	assert.Empty(t, files)
}

func TestOneOfManyTakesAName(t *testing.T) {
	d := Dir(t.TempDir())
	for round := range 30 {
		if leftover := []string{header + "stale\n", "", "junk", magic + "9\nstale\n"}; round%5 < len(leftover) {
			require.NoError(t, os.WriteFile(d.pathOf("name"), []byte(leftover[round%5]), 0o600))
			assert.False(t, lookup(t, d).Held)
		}
		var winner atomic.Pointer[Publication]
		var racing sync.WaitGroup
		for i := range 6 {
			racing.Go(func() {
				if p, err := d.Publish("name", fmt.Sprint(i), dead); err != nil {
					assert.ErrorIs(t, err, ErrInUse)
				} else {
					assert.Nil(t, winner.Swap(p))
				}
			})
		}
		racing.Wait()
		require.NotNil(t, winner.Load())
		winner.Load().Withdraw()
	}
}

func TestWithdrawLeavesASuccessorAlone(t *testing.T) {
	d := Dir(t.TempDir())
	first, err := d.Publish("name", "first", dead)
	require.NoError(t, err)
	require.NoError(t, os.Remove(d.pathOf("name")))
	second, err := d.Publish("name", "second", dead)
	require.NoError(t, err)
	defer second.Withdraw()
	assert.ErrorIs(t, first.Renew(dead), ErrInUse)
	first.Withdraw()
	assert.Equal(t, "second", lookup(t, d).Value)
}

func TestRenewRestoresAName(t *testing.T) {
	for what, damage := range map[string]func(Dir) error{
		"file removed":      func(d Dir) error { return os.Remove(d.pathOf("name")) },
		"file emptied":      func(d Dir) error { return os.Truncate(d.pathOf("name"), 0) },
		"directory removed": func(d Dir) error { return os.RemoveAll(d.Path()) },
		"directory moved":   func(d Dir) error { return os.Rename(d.Path(), d.Path()+".old") },
	} {
		d := Dir(filepath.Join(t.TempDir(), "names"))
		p, err := d.Publish("name", "value", dead)
		require.NoError(t, err)
		require.NoError(t, damage(d))
		require.Empty(t, lookup(t, d).Value, what)
		require.NoError(t, p.Renew(dead), what)
		assert.Equal(t, Entry{"value", true}, lookup(t, d), what)
		p.Withdraw()
		assert.Zero(t, lookup(t, d), what)
	}
}

func TestLiveNameOfAnotherVersionIsAnError(t *testing.T) {
	d := Dir(t.TempDir())
	p, err := d.Publish("name", "value", dead)
	require.NoError(t, err)
	defer p.Withdraw()
	require.NoError(t, os.WriteFile(d.pathOf("name"), []byte(magic+"2\nvalue\n"), 0o600))
	_, err = d.Lookup("name")
	assert.ErrorContains(t, err, "another version")
}

func TestWhatOthersCouldHavePlantedIsRefused(t *testing.T) {
	const stranger = 12345
	plants := map[string]func(d Dir) error{
		"symbolic link": func(d Dir) error { return os.Symlink(t.TempDir(), d.Path()) },
		"open to other users": func(d Dir) error {
			lookup(t, d)
			return os.Chmod(d.Path(), 0o777)
		},
		"not a regular file": func(d Dir) error {
			lookup(t, d)
			return unix.Mkfifo(d.pathOf("name"), 0o600)
		},
	}
	if os.Geteuid() == 0 { // nobody else can give a file away
		plants["names-0 belongs to another user"] = func(d Dir) error {
			lookup(t, d)
			return os.Chown(d.Path(), stranger, stranger)
		}
		plants[".name belongs to another user"] = func(d Dir) error {
			lookup(t, d)
			require.NoError(t, os.WriteFile(d.pathOf("name"), []byte(header+"theirs\n"), 0o600))
			return os.Chown(d.pathOf("name"), stranger, stranger)
		}
	}
	for want, plant := range plants {
		t.Setenv("TMPDIR", t.TempDir())
		var d Dir
		require.NoError(t, plant(d))
		_, err := d.Lookup("name")
		assert.ErrorContains(t, err, want)
		_, err = d.Publish("name", "secret", dead)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "WEFT_NAME_DIR")
	}
}

func TestTheLimitOnAFile(t *testing.T) {
	d, longest := Dir(t.TempDir()), strings.Repeat("v", maxValue)
	_, err := d.Publish("name", longest+"v", dead)
	require.ErrorIs(t, err, errTooLong)
	require.NoFileExists(t, d.pathOf("name"))

	p, err := d.Publish("name", longest, dead)
	require.NoError(t, err)
	assert.Equal(t, longest, lookup(t, d).Value)
	p.Withdraw()

	require.NoError(t, os.WriteFile(d.pathOf("name"), []byte(header+longest+"v\n"), 0o600))
	_, err = d.Lookup("name")
	assert.ErrorContains(t, err, `at most 65536 bytes, and "`+fileOf("name")+`" is longer: remove it`)
	_, err = d.Publish("name", "new", dead)
	assert.ErrorIs(t, err, errTooLong)
	assert.FileExists(t, d.pathOf("name"))
}
