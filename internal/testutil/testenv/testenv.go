// Package testenv gives tests what they need from this machine: a built program, and
// a place to listen.
package testenv

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
)

// Build compiles one of the module's programs, such as cmd/weft. It is for TestMain,
// and so panics if it cannot.
func Build(dir string) (program string, remove func()) {
	out, err := os.MkdirTemp("", "weft-build-")
	if err != nil {
		panic(err)
	}
	program, remove = filepath.Join(out, path.Base(dir)), func() { _ = os.RemoveAll(out) }
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, "github.com/weft-fabric/weft/"+dir)
	if output, err := build.CombinedOutput(); err != nil {
		remove()
		panic(fmt.Sprintf("go build %s: %v\n%s", dir, err, output))
	}
	return program, remove
}

// HostPort returns an address on loopback that no other test has. A port that the
// kernel chose and got back could be given to anyone, so this one is below its range.
func HostPort() string {
	return fmt.Sprintf("127.%d.%d.%d:27183", 1+rand.N(254), rand.N(256), 1+rand.N(254))
}
