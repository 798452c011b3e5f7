package rdma

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/Mellanox/rdmamap"
)

// ClassDir is where the kernel lists RDMA devices. SYSFS_PATH moves it, as it does
// for rdma-core itself.
func ClassDir() string {
	if root := os.Getenv("SYSFS_PATH"); root != "" {
		return filepath.Join(root, "class/infiniband")
	}
	return rdmamap.RdmaClassDir
}

// Names lists the devices in order, without loading any library.
func Names() []string {
	if ClassDir() == rdmamap.RdmaClassDir {
		return slices.Sorted(slices.Values(rdmamap.GetRdmaDeviceList()))
	}
	entries, _ := os.ReadDir(ClassDir()) // a kernel without RDMA has no such directory
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}
