package rdma

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A sysfsDevice is a device's name, and answers what the kernel tells only through files.
type sysfsDevice string

func readText(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...)) // a missing file is an empty one
	return strings.TrimSpace(string(text))
}

func (d sysfsDevice) PartitionKey(port, index int) (uint16, bool) {
	key, err := strconv.ParseUint(readText(ClassDir(), string(d), "ports", strconv.Itoa(port), "pkeys", strconv.Itoa(index)), 0, 16)
	return uint16(key), err == nil
}

// TrafficClass looks where NVIDIA's drivers keep it, and then at the default for rdma_cm.
func (d sysfsDevice) TrafficClass(port int) uint8 {
	number := strconv.Itoa(port)
	if class, ok := parseGlobalClass(readText(ClassDir(), string(d), "tc", number, "traffic_class")); ok {
		return class
	}
	sysfs := filepath.Dir(filepath.Dir(ClassDir()))
	class, err := strconv.ParseUint(readText(sysfs, "kernel/config/rdma_cm", string(d), "ports", number, "default_roce_tos"), 10, 8)
	if err != nil {
		return 0
	}
	return uint8(class)
}

// parseGlobalClass reads the first line. Any others are rules for single addresses.
func parseGlobalClass(text string) (uint8, bool) {
	line, _, _ := strings.Cut(text, "\n")
	digits, found := strings.CutPrefix(line, "Global tclass=")
	class, err := strconv.ParseUint(digits, 10, 8)
	return uint8(class), found && err == nil
}
