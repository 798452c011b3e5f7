package backend

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
)

// chooseInterfaces returns the names that a value of NCCL_SOCKET_IFNAME allows, or nil if it is as good as unset.
// It lists prefixes. A leading ^ excludes them, and a = after that makes them whole names.
func chooseInterfaces(value string, names []string) ([]string, error) {
	if len(value) < 2 { // NCCL ignores it too
		return nil, nil
	}
	list, exclude := strings.CutPrefix(value, "^")
	list, exact := strings.CutPrefix(list, "=")
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		if item, _, _ = strings.Cut(item, ":"); item != "" { // a port may follow
			items = append(items, item)
		}
	}
	chosen := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		matches := func(item string) bool { return name == item || !exact && strings.HasPrefix(name, item) }
		return (len(items) == 0 || slices.ContainsFunc(items, matches)) == exclude
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("NCCL_SOCKET_IFNAME=%q leaves no interface; choose among %s", value, strings.Join(names, ", "))
	}
	return chosen, nil
}

// unknownSpeed is what NCCL assumes for a NIC that does not say, in Mbit/s.
const unknownSpeed = 10_000

// sumSpeeds returns the devices of the provider whose NICs are fastest together, and their Mbit/s.
// Providers do not add up, since RDMA and tcp share ports and only one carries a peer's traffic.
func sumSpeeds(rails []address.Rail, sysClass fs.FS) (devices []string, speed int) {
	devicesOf, sums := map[string][]string{}, map[string]int{}
	for _, r := range rails {
		if r.Scope != provider.Network || r.Kind != provider.NIC || slices.Contains(devicesOf[r.Provider], r.Device) {
			continue
		}
		devicesOf[r.Provider] = append(devicesOf[r.Provider], r.Device)
		sums[r.Provider] += cmp.Or(speedOf(r, sysClass), unknownSpeed)
		if sums[r.Provider] > speed {
			devices, speed = devicesOf[r.Provider], sums[r.Provider]
		}
	}
	return devices, cmp.Or(speed, unknownSpeed)
}

// speedOf gives zero if the kernel does not say.
func speedOf(r address.Rail, sysClass fs.FS) int {
	file, unit := path.Join("net", r.Device, "speed"), 1.0
	if r.Provider != address.TCP {
		device, port, _ := strings.Cut(r.Device, ":")
		file, unit = path.Join("infiniband", device, "ports", cmp.Or(port, "1"), "rate"), 1000 // as in "100 Gb/sec (4X EDR)"
	}
	text, _ := fs.ReadFile(sysClass, file)
	word, _, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
	number, _ := strconv.ParseFloat(word, 64)
	return max(int(number*unit), 0)
}
