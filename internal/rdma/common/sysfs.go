package common

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/Mellanox/rdmamap"

	"github.com/weft-fabric/weft/internal/rdma"
)

// Attribute reads one of a device's files in sysfs, and is empty if there is none.
func Attribute(device string, path ...string) string {
	text, _ := os.ReadFile(filepath.Join(rdma.ClassDir(), device, filepath.Join(path...)))
	return strings.TrimSpace(string(text))
}

// IsEFA reports whether a device is Amazon's, and so is efa's and not verbs'.
func IsEFA(device string) bool { return Attribute(device, "device/vendor") == "0x1d0f" }

// Rate is a port's speed as the kernel words it.
func Rate(device string, port int) string {
	return Attribute(device, "ports", strconv.Itoa(port), "rate")
}

// Counters reads a port's standard counters and its vendor's.
func Counters(device string, port int) map[string]uint64 {
	// Many devices have only one of the two sets.
	standard, _ := rdmamap.GetRdmaSysfsStats(device, port)
	vendor, _ := rdmamap.GetRdmaSysfsHwStats(device, port)
	counters := map[string]uint64{}
	for _, counter := range slices.Concat(standard, vendor) {
		counters[counter.Name] = counter.Value
	}
	delete(counters, "lifespan") // a setting: how long the kernel caches the rest
	return counters
}
