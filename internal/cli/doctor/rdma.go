package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/providers/efa"
	"github.com/weft-fabric/weft/providers/verbs"
)

// rdma accounts for every adapter, and says nothing on a host that has none or
// whose settings leave its provider out.
func rdma(info fabric.Info, rails []Rail) []Finding {
	if !selected(info, "verbs") && !selected(info, "efa") {
		return nil
	}
	var working []string
	for _, rail := range rails {
		if isRDMA(rail.Provider) {
			working = append(working, rail.Device)
		}
	}
	findings := driverless()
	// A second port with no cable is common, and costs nothing.
	portSeverity := Note
	if len(working) == 0 {
		portSeverity = Warning
	}
	adapters := adaptersOf(info)
	for _, a := range adapters {
		if a.problem != "" {
			findings = append(findings, unusable(Warning, a.name+" is unusable: "+a.problem))
		}
		for _, port := range a.ports {
			if port.Problem != "" {
				findings = append(findings, unusable(portSeverity, port.Problem))
			}
		}
	}
	if len(adapters) == 0 {
		return findings
	}
	if len(working) == 0 && Count(findings, Warning) == 0 {
		// The hardware works, so a setting or a limit is in the way.
		for _, p := range info.Providers {
			if p.Err != nil && slices.ContainsFunc(adapters, func(a adapter) bool { return a.provider == p.Name }) {
				findings = append(findings, unusable(Warning, p.Name+" is unused: "+p.Err.Error()))
			}
		}
	}
	return append(checkRDMA.orOK(findings, "%s", strings.Join(working, ", ")), memlock())
}

type adapter struct {
	provider, name, problem string
	ports                   []verbs.PortInfo
}

// adaptersOf lists the devices of the selected providers.
func adaptersOf(info fabric.Info) (adapters []adapter) {
	if selected(info, "efa") {
		for _, device := range efa.Describe() {
			adapters = append(adapters, adapter{"efa", device.Name, device.Problem, nil})
		}
	}
	if selected(info, "verbs") {
		devices, _ := verbs.Describe() // it fails only if there are none
		for _, device := range devices {
			if !slices.Contains(efa.Devices(), device.Name) {
				adapters = append(adapters, adapter{"verbs", device.Name, device.Problem, device.Ports})
			}
		}
	}
	return adapters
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
	sysfs := cmp.Or(os.Getenv("SYSFS_PATH"), "/sys") // rdma-core's variable, which the providers follow too
	slots, _ := filepath.Glob(filepath.Join(sysfs, "bus/pci/devices/*"))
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
