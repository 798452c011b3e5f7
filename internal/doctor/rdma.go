package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/providers/verbs"
)

// sysfs honours rdma-core's variable, as the providers do.
func sysfs(path string) string { return filepath.Join(cmp.Or(os.Getenv("SYSFS_PATH"), "/sys"), path) }

// rdma accounts for every adapter, and says nothing on a host that has none or
// whose settings leave RDMA out.
func rdma(info fabric.Info) []Finding {
	if !slices.ContainsFunc(info.Providers, func(p fabric.ProviderInfo) bool { return isRDMA(p.Name) && p.Selected }) {
		return nil
	}
	findings := driverless()
	devices, _ := os.ReadDir(sysfs("class/infiniband"))
	if len(devices) == 0 {
		return findings
	}
	var working []string
	for _, rail := range railsOf(info) {
		if isRDMA(rail.Provider) {
			working = append(working, rail.Device)
		}
	}
	// A second port with no cable is common, and costs nothing.
	portSeverity := Note
	if len(working) == 0 {
		portSeverity = Warning
	}
	described, _ := verbs.Describe()
	for _, device := range described {
		if device.Problem != "" && !slices.ContainsFunc(working, func(name string) bool { return strings.Split(name, ":")[0] == device.Name }) {
			findings = append(findings, unusable(Warning, device.Name+" is unusable: "+device.Problem))
		}
		for _, port := range device.Ports {
			if port.Problem != "" {
				findings = append(findings, unusable(portSeverity, port.Problem))
			}
		}
	}
	if len(working) == 0 && Count(findings, Warning) == 0 {
		for _, p := range info.Providers {
			if isRDMA(p.Name) && p.Selected && p.Err != nil {
				findings = append(findings, unusable(Warning, p.Name+" is unused: "+p.Err.Error()))
			}
		}
	}
	return append(checkRDMA.orOK(findings, "%s", strings.Join(working, ", ")), memlock())
}

func unusable(severity Severity, reason string) Finding {
	return checkRDMA.explain(severity, reason, "remove that cause; weft info shows each device and port")
}

func portName(device verbs.DeviceInfo, port verbs.PortInfo) string {
	return fmt.Sprintf("%s:%d", device.Name, port.Number)
}

// driverless finds adapters on the PCI bus that the kernel has made no RDMA device of.
func driverless() (findings []Finding) {
	const infiniBandClass, fabricClass, amazon, efaDevice = "0x0207", "0x0208", "0x1d0f", "0xefa"
	slots, _ := filepath.Glob(sysfs("bus/pci/devices/*"))
	for _, slot := range slots {
		class := attribute(slot, "class")
		adapter := strings.HasPrefix(class, infiniBandClass) || strings.HasPrefix(class, fabricClass) ||
			attribute(slot, "vendor") == amazon && strings.HasPrefix(attribute(slot, "device"), efaDevice)
		if _, err := os.Stat(filepath.Join(slot, "infiniband")); adapter && err != nil {
			findings = append(findings, checkRDMA.found(Warning, "the adapter at PCI address %s has no RDMA device", filepath.Base(slot)).
				mend("load its driver (such as mlx5_ib, hfi1 or efa) and ib_uverbs"))
		}
	}
	return findings
}
