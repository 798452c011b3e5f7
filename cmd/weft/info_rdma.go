package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/providers/efa"
	"github.com/weft-fabric/weft/providers/verbs"
)

const (
	efaNote = "tested against a stand-in; it has not run on hardware"
	efaTest = "WEFT_KEY=SECRET weft survey --listen :7400 (on the other, --connect HOST:7400)"
)

func describeEFADevice(out io.Writer, device efa.DeviceInfo) {
	if device.Problem != "" {
		fmt.Fprintf(out, "    %s is unusable: %s\n", device.Name, device.Problem)
		return
	}
	either := func(is bool, yes, no string) string {
		if is {
			return yes
		}
		return no
	}
	fmt.Fprintf(out, "    port: %s, %s, messages of %d bytes\n", device.Name, speed(device.Rate), device.MaxMessage)
	fmt.Fprintf(out, "        gid: %v\n", device.GID)
	fmt.Fprintf(out, "        RDMA read: %s\n", either(device.RDMARead, "yes", "no, so sends take its place"))
	fmt.Fprintf(out, "        RDMA write: %s\n", either(device.RDMAWrite, "yes", "no (the device lacks it, or rdma-core is older than 46)"))
	fmt.Fprintf(out, "        a peer with no room: %s\n", either(device.LimitsRetries, "Weft backs off", "the device retries"))
	fmt.Fprintf(out, "        when idle: %s\n", either(device.CompletionEvents, "sleeps until an event", "polls on a timer"))
	describeCounters(out, device.Counters)
}

func describeRDMADevice(out io.Writer, device verbs.DeviceInfo) {
	if device.Problem != "" {
		fmt.Fprintf(out, "    %s is unusable: %s\n", device.Name, device.Problem)
	}
	for _, port := range device.Ports {
		fmt.Fprintf(out, "    port: %s:%d, %s, %s, %s, MTU %d", device.Name, port.Number, port.State, port.LinkLayer, speed(port.Rate), port.MTU)
		if port.LID != 0 {
			fmt.Fprintf(out, ", LID %d", port.LID)
		}
		if port.PartitionKey != 0 {
			fmt.Fprintf(out, ", partition %#x", port.PartitionKey)
		}
		if port.LinkLayer == "Ethernet" {
			fmt.Fprintf(out, ", traffic class %d", port.TrafficClass)
		}
		const timeoutUnit = 4096 * time.Nanosecond
		fmt.Fprintf(out, ", service level %d, timeout %d (%v)\n", port.ServiceLevel, port.Timeout, (timeoutUnit << port.Timeout).Round(time.Millisecond))
		if port.Problem != "" {
			fmt.Fprintf(out, "        unusable: %s\n", port.Problem)
		}
		for _, gid := range port.GIDs {
			line := fmt.Sprintf("gid %d: %v, %s", gid.Index, gid.GID, gid.Type)
			if gid.Interface != "" {
				line += ", on " + gid.Interface
			}
			if gid.Default {
				line += " (default)"
			}
			fmt.Fprintf(out, "        %s\n", line)
		}
		describeCounters(out, port.Counters)
	}
}

// speed leaves out the InfiniBand lanes, such as (1X FDR10), that the kernel makes up
// even for Ethernet.
func speed(rate string) string {
	rate, _, _ = strings.Cut(rate, " (")
	return cmp.Or(strings.Replace(rate, "Gb/sec", "Gb/s", 1), "rate unknown")
}

// describeCounters leaves out those that are zero, as most are. The JSON form has them all.
func describeCounters(out io.Writer, counters map[string]uint64) {
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		if count := counters[name]; count != 0 {
			fmt.Fprintf(out, "        counter %s: %d\n", name, count)
		}
	}
}
