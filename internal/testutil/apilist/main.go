// Apilist prints the exported API of some packages for scripts/check-api, one fact
// to a line. An incompatible change takes a line away, and an addition only adds.
//
//	apilist package...
package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
)

func main() {
	log.SetFlags(0)
	packages, err := load(os.Args[1:])
	if err != nil {
		log.Fatal("apilist: ", err)
	}
	fmt.Println(strings.Join(list(packages), "\n"))
}

// load reads what the compiler made of the packages, so a warm build cache makes it quick.
func load(paths []string) ([]*types.Package, error) {
	build := exec.Command("go", append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "--"}, paths...)...)
	build.Stderr = os.Stderr
	output, err := build.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	files := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	packages := make([]*types.Package, len(paths))
	for i, path := range paths {
		packages[i], err = compiled.Import(path)
		if err != nil {
			return nil, err
		}
	}
	return packages, nil
}
