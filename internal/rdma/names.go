package rdma

import (
	"cmp"
	"os"
	"path/filepath"
)

// ClassDir is where the kernel lists RDMA devices. SYSFS_PATH moves it, as it does
// for rdma-core itself.
func ClassDir() string {
	return filepath.Join(cmp.Or(os.Getenv("SYSFS_PATH"), "/sys"), "class/infiniband")
}

// Names lists the devices in order, without loading any library.
func Names() (names []string) {
	entries, _ := os.ReadDir(ClassDir()) // a kernel without RDMA has no such directory
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
