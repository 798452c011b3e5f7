package namedir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	magic  = "weft-name "
	header = magic + "1\n" // the digit is the format's version

	maxFile  = 64 << 10
	maxValue = maxFile - len(header+"\n")

	// maxRounds bounds a race with others who publish and withdraw the same name.
	maxRounds = 100
)

// ErrInUse means that a live process has published the name.
var ErrInUse = errors.New("the name is in use by a live job")

var errTooLong = fmt.Errorf("a name's file holds at most %d bytes", maxFile)

// An Entry is what a name stands for.
type Entry struct {
	Value string // empty if nothing is published
	Held  bool   // its publisher is known to live; if not, it still may
}

// Lookup reads a name. A file that is damaged counts as none, but one that is too long is
// an error: no Weft wrote it.
func (d Dir) Lookup(name string) (Entry, error) {
	root, err := d.open()
	if err != nil {
		return Entry{}, d.explain(err)
	}
	defer root.Close()
	f, err := openOwn(root, fileOf(name), os.O_RDONLY)
	var entry Entry
	if err == nil {
		defer f.Close()
		entry, err = read(f)
	}
	if isGone(err) {
		return Entry{}, nil
	}
	return entry, d.explain(err)
}

func read(f *os.File) (Entry, error) {
	text, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return Entry{}, err
	}
	if len(text) > maxFile {
		return Entry{}, fmt.Errorf("%w, and %q is longer: remove it", errTooLong, filepath.Base(f.Name()))
	}
	entry := Entry{Held: publisherLock.held(f)}
	if value, known := strings.CutPrefix(string(text), header); known {
		entry.Value = strings.TrimSuffix(value, "\n")
	} else if entry.Held && strings.HasPrefix(string(text), magic) {
		return entry, fmt.Errorf("%w, built with another version of Weft", ErrInUse)
	}
	return entry, nil
}

// A Publication is a name that this process holds.
type Publication struct {
	root *os.Root
	file string
	held *os.File
}

// Publish makes a name stand for value. If a file is in the way and is not locked,
// alive is asked about the value in it, and the file is replaced unless it says yes.
func (d Dir) Publish(name, value string, alive func(value string) bool) (*Publication, error) {
	if len(value) > maxValue {
		return nil, fmt.Errorf("%w, which is too few for a value of %d", errTooLong, len(value))
	}
	root, err := d.open()
	if err != nil {
		return nil, d.explain(err)
	}
	p := &Publication{root: root, file: fileOf(name)}
	for range maxRounds {
		if err = p.try(value, alive); !isGone(err) && !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	if err != nil {
		root.Close()
		return nil, d.explain(err)
	}
	return p, nil
}

// try gives fs.ErrExist or fs.ErrNotExist if another process got in between.
func (p *Publication) try(value string, alive func(string) bool) error {
	old, err := openOwn(p.root, p.file, os.O_RDWR)
	if isGone(err) {
		return p.install(value, p.root.Link) // which never replaces, even on NFS
	} else if err != nil {
		return err
	}
	defer old.Close()
	entry, err := read(old)
	switch {
	case err != nil:
		return err
	case entry.Held || !replacerLock.take(old):
		return ErrInUse
	}
	inUse := entry.Value != "" && alive(entry.Value)
	switch {
	case !isAt(p.root, p.file, old):
		return fs.ErrExist
	case inUse:
		return ErrInUse
	}
	return p.install(value, p.root.Rename)
}

// install writes and locks a file, and only then puts it where others look.
func (p *Publication) install(value string, place func(from, to string) error) error {
	draft := "." + rand.Text()
	f, err := p.root.OpenFile(draft, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer p.root.Remove(draft) //nolint:errcheck // a rename has removed it already
	publisherLock.take(f)
	if _, err = f.WriteString(header + value + "\n"); err == nil {
		err = f.Sync() // other hosts see nothing until it is flushed
	}
	if err == nil {
		err = place(draft, p.file)
	}
	if err != nil {
		f.Close()
		return err
	}
	p.held = f
	return nil
}

// Withdraw removes the name, unless another has replaced it. If it cannot, the file
// is stale once this process has ended.
func (p *Publication) Withdraw() {
	if isAt(p.root, p.file, p.held) {
		_ = p.root.Remove(p.file)
	}
	p.held.Close()
	p.root.Close()
}
