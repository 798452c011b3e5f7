package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/providers/verbs"
)

func describeRDMADevice(out io.Writer, device verbs.DeviceInfo) {
	if device.Problem != "" {
		fmt.Fprintf(out, "    %s is unusable: %s\n", device.Name, device.Problem)
	}
	for _, port := range device.Ports {
		fmt.Fprintf(out, "    port: %s:%d, %s, %s, %s, MTU %d", device.Name, port.Number, port.State, port.LinkLayer, port.Rate, port.MTU)
		if port.LID != 0 {
			fmt.Fprintf(out, ", LID %d", port.LID)
		}
		fmt.Fprintln(out)
		if port.Problem != "" {
			fmt.Fprintf(out, "        unusable: %s\n", port.Problem)
		}
		for _, gid := range port.GIDs {
			line := strings.TrimSpace(fmt.Sprintf("gid %d: %v %s %s", gid.Index, gid.GID, gid.Type, gid.Interface))
			if gid.Default {
				line += " (default)"
			}
			fmt.Fprintf(out, "        %s\n", line)
		}
		// Most counters are of errors, and zero. The JSON form has them all.
		for _, name := range slices.Sorted(maps.Keys(port.Counters)) {
			if count := port.Counters[name]; count != 0 {
				fmt.Fprintf(out, "        %s: %d\n", name, count)
			}
		}
	}
}
