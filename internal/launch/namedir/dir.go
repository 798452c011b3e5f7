// Package namedir keeps names in a directory, so that jobs find one another with no
// server.
//
// A name's file is called by a hash of the name, which may therefore be any text. It
// holds a secret, so only its owner can read it, and a file of another user's is never
// believed. It appears whole or not at all. Its publisher holds a lock on it, which
// the kernel lets go however the process ends. Since a shared file system's locks may
// not reach other hosts, an unlocked file is stale only if its publisher does not
// answer either.
package namedir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Dir is the path of a directory of names. The empty one is this user's default.
type Dir string

// Path returns where the directory is.
func (d Dir) Path() string {
	if d != "" {
		return string(d)
	}
	return filepath.Join(os.TempDir(), fmt.Sprint("weft-names-", os.Geteuid()))
}

// open makes the directory if need be. Files are then reached through the result,
// so that what was checked is what is used. Opening it afresh also has NFS look for
// changes.
func (d Dir) open() (*os.Root, error) {
	path := d.Path()
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(path)
	if err != nil || d != "" {
		return root, err
	}
	if err := checkPrivate(root, path); err != nil {
		root.Close()
		return nil, err
	}
	return root, nil
}

// checkPrivate guards the default directory, which anyone could have made first.
func checkPrivate(root *os.Root, path string) error {
	opened, err := root.Stat(".")
	if err != nil {
		return err
	}
	named, err := os.Lstat(path)
	switch {
	case err != nil:
		return err
	case !os.SameFile(opened, named):
		return fmt.Errorf("%w: it is a symbolic link", fs.ErrPermission)
	case opened.Mode().Perm()&0o077 != 0:
		return fmt.Errorf("%w: it is open to other users (mode %#o)", fs.ErrPermission, opened.Mode().Perm())
	}
	return checkOwner(named)
}

func checkOwner(info fs.FileInfo) error {
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		return fmt.Errorf("%w: %s belongs to another user (uid %d)", fs.ErrPermission, info.Name(), owner)
	}
	return nil
}

func (d Dir) explain(err error) error {
	if err == nil || errors.Is(err, ErrInUse) {
		return err
	}
	return fmt.Errorf("the name directory %q (set WEFT_NAME_DIR to use another): %w", d.Path(), err)
}

func fileOf(name string) string { return fmt.Sprintf("%x.name", sha256.Sum256([]byte(name))) }

// openOwn opens a name's file, if this user made it.
func openOwn(root *os.Root, file string, access int) (*os.File, error) {
	f, err := root.OpenFile(file, access|unix.O_NONBLOCK, 0) // or a FIFO would block
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", file)
	} else if err == nil {
		err = checkOwner(info)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// isAt reports whether an open file still goes by this name.
func isAt(root *os.Root, file string, f *os.File) bool {
	opened, err := f.Stat()
	named, namedErr := root.Lstat(file)
	return err == nil && namedErr == nil && os.SameFile(opened, named)
}

// isGone reports whether a file was absent, or was removed on another NFS client.
func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESTALE) }
