//go:build plugins

// Core is the Go half of Weft's plug-ins, and is built as libweft-core.so.
package main

// #include <stdbool.h>
// extern char **environ;
import "C"

import (
	"os"
	"runtime"
	"strings"
	"unsafe"

	"github.com/weft-fabric/weft/plugins/core/stack"
	_ "github.com/weft-fabric/weft/plugins/libfabric/backend"
	_ "github.com/weft-fabric/weft/plugins/nccl/backend"
)

func main() {}

//export weft_reserve_stack
func weft_reserve_stack() C.bool { return stack.Reserve() == nil }

// With one processor, Go's monitor thread keeps taking it from a rank that computes.
func init() { runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 2)) }

// Go reads the environment that the process began with, which lacks what the program has set since.
func init() {
	now := map[string]string{}
	for at := C.environ; at != nil && *at != nil; at = &unsafe.Slice(at, 2)[1] {
		name, value, _ := strings.Cut(C.GoString(*at), "=")
		if _, seen := now[name]; !seen {
			now[name] = value
		}
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if _, kept := now[name]; !kept {
			_ = os.Unsetenv(name) // it cannot fail
		}
	}
	for name, value := range now {
		if os.Getenv(name) != value {
			_ = os.Setenv(name, value) // it fails only for an empty name
		}
	}
}
