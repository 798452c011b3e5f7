package doctor

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// attribute reads a file of /proc or /sys, and is empty if there is none.
func attribute(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

// sysctl returns a setting's last number, and whether this kernel has it.
func sysctl(path ...string) (int, bool) {
	text := attribute("/proc/sys", filepath.Join(path...))
	n, err := strconv.Atoi(text[strings.LastIndexByte(text, '\t')+1:])
	return n, err == nil
}
