package efatest

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

//go:embed testdata/abi.h testdata/nic testdata/library testdata/efadv
var sources embed.FS

// buildScript runs in a copy of the sources.
const buildScript = `set -e
cc="$CC -O2 -g -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter"
shared="$cc -fPIC -shared -Wl,--no-undefined -pthread"
cd testdata
$cc -o ../nic nic/*.c
$shared -o ../libibverbs.so.1 -Wl,-soname,libibverbs.so.1,--version-script=library/versions.map library/*.c
$shared -o ../libefa.so.1 -Wl,-soname,libefa.so.1,--version-script=efadv/versions.map efadv/efadv.c ../libibverbs.so.1
`

// Init makes this process load the stand-in in place of rdma-core. Call it first in
// TestMain: the loader reads LD_LIBRARY_PATH only when a program starts, so Init may
// run the program again.
func Init() {
	if os.Getenv(builtVariable) != "" {
		return
	}
	fmt.Fprintln(os.Stderr, "efatest:", restart())
	os.Exit(1)
}

// restart returns only if it fails.
func restart() error {
	dir, err := built()
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	for name, value := range map[string]string{builtVariable: dir, "LD_LIBRARY_PATH": dir} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return syscall.Exec(program, os.Args, os.Environ())
}

// built returns the directory of the libraries and the NIC's program. It is in the
// user's cache, under a name that changes with the sources.
var built = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv(builtVariable); dir != "" {
		return dir, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "weft-efatest", fingerprint())
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	return dir, compile(dir)
})

func compiler() string { return cmp.Or(os.Getenv("CC"), "cc") }

func fingerprint() string {
	hash := sha256.New()
	fmt.Fprint(hash, compiler(), buildScript)
	names, _ := fs.Glob(sources, "testdata/*/*") // the pattern is sound
	for _, name := range append(names, "testdata/abi.h") {
		text, _ := sources.ReadFile(name) // it is embedded
		fmt.Fprintf(hash, "%s %d %s", name, len(text), text)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// compile makes dir appear whole, since other packages' tests may be at it too.
func compile(dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := os.CopyFS(draft, sources); err != nil {
		return err
	}
	build := exec.Command("sh", "-c", buildScript)
	build.Dir, build.Env = draft, append(os.Environ(), "CC="+compiler())
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("the stand-in needs a C compiler and the headers of rdma-core 43 or later (on Debian, gcc and libibverbs-dev): %w\n%s", err, strings.TrimSpace(string(out)))
	}
	if err := os.Rename(draft, dir); err != nil && !os.IsExist(err) {
		return err
	}
	return nil
}
