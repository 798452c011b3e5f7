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
func (d Dir) Lookup(name string) (Entry, error) { return d.lookup(fileOf(name)) }

func (d Dir) lookup(file string) (Entry, error) {
	root, err := d.open()
	if isGone(err) { // removed while it was being opened
		return Entry{}, nil
	} else if err != nil {
		return Entry{}, d.explain(err)
	}
	defer root.Close()
	f, err := openOwn(root, file, os.O_RDONLY)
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

// A Publication is a name that this process holds. Goroutines may not share it.
type Publication struct {
	dir         Dir
	file, value string

	root *os.Root
	held *os.File
}

// Publish makes a name stand for value. If a file is in the way and is not locked,
// alive is asked about the value in it, and the file is replaced unless it says yes.
func (d Dir) Publish(name, value string, alive func(value string) bool) (*Publication, error) {
	if len(value) > maxValue {
		return nil, fmt.Errorf("%w, which is too few for a value of %d", errTooLong, len(value))
	}
	return d.publish(fileOf(name), value, alive)
}

func (d Dir) publish(file, value string, alive func(string) bool) (_ *Publication, err error) {
	p := &Publication{dir: d, file: file, value: value}
	for range maxRounds {
		// Each round opens the directory again, since it may have been removed too.
		p.root, err = d.open()
		if err == nil {
			err = p.try(alive)
			if err == nil {
				return p, nil
			}
			p.root.Close()
		}
		if !isGone(err) && !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return nil, d.explain(err)
}

// Renew publishes the name again if its file or directory has been removed, moved or
// overwritten. It gives [ErrInUse] if another process has taken the name meanwhile.
func (p *Publication) Renew(alive func(value string) bool) error {
	if entry, err := p.dir.lookup(p.file); err == nil && entry.Value == p.value {
		return nil
	}
	p.removeFile() // if it is still there, its own lock would be in the way
	renewed, err := p.dir.publish(p.file, p.value, alive)
	if err != nil {
		return err
	}
	p.Withdraw()
	*p = *renewed
	return nil
}

// try gives fs.ErrExist or fs.ErrNotExist if another process got in between.
func (p *Publication) try(alive func(string) bool) error {
	old, err := openOwn(p.root, p.file, os.O_RDWR)
	if isGone(err) {
		return p.install(p.root.Link) // which never replaces, even on NFS
	} else if err != nil {
		return err
	}
	defer old.Close()
	entry, err := read(old)
	if err != nil {
		return err
	}
	mayReplace := !entry.Held && replacerLock.take(old)
	if !mayReplace {
		return ErrInUse
	}
	inUse := entry.Value != "" && alive(entry.Value)
	switch {
	case !isAt(p.root, p.file, old):
		return fs.ErrExist
	case inUse:
		return ErrInUse
	}
	return p.install(p.root.Rename)
}

// install writes and locks a file, and only then puts it where others look.
func (p *Publication) install(place func(from, to string) error) error {
	draft := "." + rand.Text()
	f, err := p.root.OpenFile(draft, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer p.root.Remove(draft) //nolint:errcheck // a rename has removed it already
	publisherLock.take(f)
	_, err = f.WriteString(header + p.value + "\n")
	if err == nil {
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
	p.removeFile()
	p.held.Close()
	p.root.Close()
}

func (p *Publication) removeFile() {
	if isAt(p.root, p.file, p.held) {
		_ = p.root.Remove(p.file)
	}
}
