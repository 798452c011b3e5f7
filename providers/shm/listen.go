package shm

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

const (
	backlog       = 4096
	maxSocketPath = 107
)

// socketNames names the listening sockets of a node's endpoints: abstract names, which
// vanish with their owners, or else files in a directory. Each is
// made of the node identity and the endpoint's id.
type socketNames struct {
	dir    *os.File // nil for abstract names
	prefix string   // of every path on this node
	id     string
	bound  bool
}

func openSocketNames(dir string, node, endpoint provider.ID) (*socketNames, error) {
	name := "weft-" + hex.EncodeToString(node[:8]) + "-"
	p := &socketNames{prefix: "@" + name, id: string(endpoint[:])}
	if dir == "" {
		return p, nil
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		p.dir, err = os.Open(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("WEFT_SHM_DIR must be a directory: %w", err)
	}
	p.prefix = filepath.Join(dir, name)
	if len(p.path(p.id)) > maxSocketPath {
		p.prefix = fmt.Sprintf("/proc/self/fd/%d/%s", p.dir.Fd(), name)
	}
	p.removeStale(name)
	return p, nil
}

func (p *socketNames) path(id string) string { return p.prefix + hex.EncodeToString([]byte(id)) }

// removeStale unlinks the sockets of endpoints that were killed. Connecting with
// the wrong type of socket tells them apart without disturbing live ones.
func (p *socketNames) removeStale(prefix string) {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|sock.Flags, 0)
	if err != nil {
		return // and listening will say why
	}
	defer sock.Close(probe)
	entries, _ := p.dir.ReadDir(-1)
	for _, entry := range entries {
		id, ours := strings.CutPrefix(entry.Name(), prefix)
		if ours && entry.Type() == fs.ModeSocket &&
			errors.Is(unix.Connect(probe, &unix.SockaddrUnix{Name: p.prefix + id}), unix.ECONNREFUSED) {
			_ = os.Remove(p.prefix + id) // another endpoint may have been quicker
		}
	}
}

func newSocket() (int, error) { return sock.New(unix.AF_UNIX, unix.SOCK_SEQPACKET) }

func (p *socketNames) listen(poller *sock.Poller, accepted func(fd int)) error {
	fd, err := newSocket()
	if err != nil {
		return err
	}
	path := p.path(p.id)
	err = unix.Bind(fd, &unix.SockaddrUnix{Name: path})
	p.bound = err == nil
	if p.bound && p.dir != nil {
		err = os.Chmod(path, 0o666)
	}
	if err == nil {
		err = unix.Listen(fd, backlog)
	}
	if err != nil {
		sock.Close(fd)
		return fmt.Errorf("cannot listen at %q: %w", path, err)
	}
	return poller.Listen(fd, accepted)
}

func (p *socketNames) connect(id string) (int, error) {
	if len(id) != len(provider.ID{}) {
		return -1, errors.New("malformed shm address")
	}
	fd, err := newSocket()
	if err != nil {
		return -1, err
	}
	err = unix.Connect(fd, &unix.SockaddrUnix{Name: p.path(id)})
	if err == nil {
		return fd, nil
	}
	sock.Close(fd)
	if errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOENT) {
		return -1, fmt.Errorf("%w: it is not listening on this node", provider.ErrGone)
	}
	return -1, sock.Explain("connect", err)
}

func (p *socketNames) close() error {
	if p.dir == nil {
		return nil
	}
	var err error
	if p.bound {
		err = os.Remove(p.path(p.id))
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return errors.Join(err, p.dir.Close())
}
