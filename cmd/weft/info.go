package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/providers/efa"
	"github.com/weft-fabric/weft/providers/verbs"
)

type infoCommand struct {
	provider        string
	list, env, json bool
}

func newInfoCommand() *cobra.Command {
	var c infoCommand
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show providers, devices and the node identity",
		Long: "Show the node identity and each provider's rails, or why it is unusable.\n" +
			"The exit status is 1 if an endpoint could not be opened.",
		Example: "  weft info\n  weft info -p tcp --json\n  weft info -e",
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if c.env && (c.list || c.provider != "") {
				return errors.New("--env goes with neither --list nor --provider")
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.env {
				return showSettings(cmd.OutOrStdout(), c.json)
			}
			return c.showProviders(cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.provider, "provider", "p", "", "show only the provider `NAME`, whatever FI_PROVIDER says")
	flags.BoolVarP(&c.list, "list", "l", false, "list every provider on one line each, whatever FI_PROVIDER says")
	flags.BoolVarP(&c.env, "env", "e", false, "describe the environment variables")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	return cmd
}

type hostReport struct {
	Node      string           `json:"node"`
	Providers []providerReport `json:"providers"`
}

type providerReport struct {
	Name       string             `json:"name"`
	Available  bool               `json:"available"`
	Reason     string             `json:"reason,omitempty"`
	Note       string             `json:"note,omitempty"`
	Test       string             `json:"test,omitempty"` // a command for two real hosts
	Rails      []railReport       `json:"rails,omitempty"`
	Devices    []verbs.DeviceInfo `json:"devices,omitempty"`
	EFADevices []efa.DeviceInfo   `json:"efa_devices,omitempty"`
}

type railReport struct {
	Device string `json:"device"`
	Subnet string `json:"subnet,omitempty"`
	Scope  string `json:"scope"`
	Far    bool   `json:"far,omitempty"`
}

var scopeNames = map[provider.Scope]string{provider.Network: "network", provider.Loopback: "loopback", provider.Node: "node"}

func (c infoCommand) showProviders(out io.Writer) error {
	config := fabric.Config{Provider: c.provider}
	if c.provider != "" {
		config.EFAShmTransfer = new(false) // or efa would bring shm along
	}
	if c.list {
		config.Provider = cmp.Or(c.provider, "^") // leave out none
	}
	info, err := fabric.Inspect(config)
	if err != nil {
		return err
	}
	if c.provider != "" {
		info.Providers = slices.DeleteFunc(info.Providers, func(p fabric.ProviderInfo) bool { return !p.Selected })
	}
	report := hostReportOf(info, !c.list)
	switch {
	case c.json:
		err = writeJSON(out, report)
	case c.list:
		_, err = io.WriteString(out, report.list())
	default:
		_, err = io.WriteString(out, report.String())
	}
	if err != nil || c.list {
		return err
	}
	return info.Err
}

func hostReportOf(info fabric.Info, withRails bool) hostReport {
	report := hostReport{Node: info.Node.String(), Providers: []providerReport{}}
	for _, p := range info.Providers {
		entry := providerReport{Name: p.Name, Available: p.Err == nil}
		if p.Err != nil {
			entry.Reason = strings.ReplaceAll(p.Err.Error(), "\n", "; ") // each device has a line
		}
		if withRails {
			for _, rail := range p.Rails {
				entry.Rails = append(entry.Rails, railReportOf(rail))
			}
		}
		if withRails && p.Selected && p.Name == (verbs.Provider{}).Name() {
			entry.Devices, _ = verbs.Describe() // the entry has the reason already
		}
		if p.Name == (efa.Provider{}).Name() {
			if entry.Note, entry.Test = efaNote, efaTest; withRails && p.Selected {
				entry.EFADevices = efa.Describe()
			}
		}
		report.Providers = append(report.Providers, entry)
	}
	return report
}

func railReportOf(rail provider.Rail) railReport {
	report := railReport{Device: rail.Device, Scope: scopeNames[rail.Scope], Far: rail.Far}
	if rail.Subnet.IsValid() {
		report.Subnet = rail.Subnet.String()
	}
	return report
}

func (r hostReport) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "node: %s\n", r.Node)
	for _, p := range r.Providers {
		fmt.Fprintf(table, "provider: %s\n", p.Name)
		if p.Note != "" {
			fmt.Fprintf(table, "    note: %s\n    to test two instances: %s\n", p.Note, p.Test)
		}
		if !p.Available {
			fmt.Fprintf(table, "    %s\n", p.status())
		}
		for _, rail := range p.Rails {
			reach := rail.Scope
			if rail.Far {
				reach += ", on another NUMA node"
			}
			fmt.Fprintf(table, "    device: %s\t%s\t%s\n", rail.Device, cmp.Or(rail.Subnet, "-"), reach)
		}
		for _, device := range p.Devices {
			describeRDMADevice(table, device)
		}
		for _, device := range p.EFADevices {
			describeEFADevice(table, device)
		}
	}
	_ = table.Flush() // a Builder takes every write
	return text.String()
}

func (r hostReport) list() string {
	var text strings.Builder
	for _, p := range r.Providers {
		fmt.Fprintf(&text, "%s: %s\n", p.Name, p.status())
	}
	return text.String()
}

func (p providerReport) status() string {
	switch {
	case !p.Available:
		return "unavailable: " + p.Reason
	case p.Note != "":
		return "available (" + p.Note + ")"
	}
	return "available"
}
