package doctor

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/rdma/cm"
	"github.com/weft-fabric/weft/internal/setting"
	"github.com/weft-fabric/weft/providers/efa"
	"github.com/weft-fabric/weft/providers/verbs"
)

// rdma accounts for every adapter, and says nothing on a host that has none or
// whose settings leave its provider out.
func rdma(info fabric.Info, rails []Rail) []Finding {
	if !selected(info, "verbs") && !selected(info, "efa") || info.Encrypt == "require" {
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
	present := map[string]bool{} // the selected providers that have a device
	addDevice := func(provider, name, problem string) {
		present[provider] = true
		if problem != "" {
			findings = append(findings, unusable(Warning, name+" is unusable: "+problem))
		}
	}
	if selected(info, "efa") {
		for _, device := range efa.Describe() {
			addDevice("efa", device.Name, device.Problem)
		}
	}
	if selected(info, "verbs") {
		devices, _ := VerbsSettings().Describe() // it fails only if there are none
		for _, device := range devices {
			addDevice("verbs", device.Name, device.Problem)
			for _, port := range device.Ports {
				if port.Problem != "" {
					findings = append(findings, unusable(portSeverity, port.Problem))
				} else if key := port.PartitionKey; key != 0 && key&fullMember == 0 {
					findings = append(findings, checkRDMA.found(Warning, "%s:%d is only a limited member of partition %#x, so it cannot reach others like it", device.Name, port.Number, key).
						mend("have the subnet manager make it a full member of the partition that jobs use"))
				}
			}
		}
	}
	if present["verbs"] && works(info, "verbs") {
		findings = append(findings, connectionManager()...)
	}
	if len(present) == 0 {
		return findings
	}
	if len(working) == 0 && Count(findings, Warning) == 0 {
		// The hardware works, so a setting or a limit is in the way.
		for _, p := range info.Providers {
			if p.Err != nil && present[p.Name] {
				findings = append(findings, unusable(Warning, p.Name+" is unused: "+p.Err.Error()))
			}
		}
	}
	findings = checkRDMA.orOK(findings, "%s", strings.Join(working, ", "))
	if len(working) > 0 {
		findings = append(findings, checkRDMA.found(Note, "traffic on %s is not sealed, since adapters move it themselves", strings.Join(working, ", ")).
			mend("where others can read or alter that network, set WEFT_ENCRYPT=require, which uses tcp instead"))
	}
	return append(findings, memlock())
}

// VerbsSettings has the partition, traffic class, service level and timeout that the environment gives.
// [fabric.Inspect] reports any that is bad.
func VerbsSettings() (p verbs.Provider) {
	fields := map[string]**int{
		"VerbsPartitionKey": &p.PartitionKey, "VerbsTrafficClass": &p.TrafficClass, "VerbsServiceLevel": &p.ServiceLevel, "VerbsTimeout": &p.Timeout,
	}
	for _, s := range fabric.Settings() {
		if n, err := setting.ParseDecimal(s.Value); err == nil && fields[s.Field] != nil {
			*fields[s.Field] = &n
		}
	}
	return p
}

// fullMember is the top bit of a partition key.
const fullMember = 0x8000

func connectionManager() []Finding {
	manager, err := cm.Open()
	if err != nil {
		return []Finding{unusable(Note, "on verbs alone, a killed peer is noticed only after the peer timeout: "+err.Error())}
	}
	_ = manager.Close() // nothing was made from it
	return nil
}

func unusable(severity Severity, reason string) Finding {
	return checkRDMA.explain(severity, reason, "remove that cause; weft info shows each device and port")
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
